"""scripts/check-includes.sh, on small made-up source trees."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check-includes.sh"
CIRCLE = "These modules include each other in a circle:"

# Each file with what it includes. Two modules in different folders are called "text", and must not be taken for one.
SOUND = {
    "base/text.h": [],
    "base/text.c": ["base/text.h"],
    "xla/client.h": ["base/text.h"],
    "xla/kernels/text.h": ["xla/client.h"],
    "xla/kernels/grid.h": ["xla/kernels/text.h"],
    "xla/kernels/grid.c": ["xla/kernels/grid.h", "xla/client.h"],
    "device/open.c": ["xla/kernels/grid.h"],
}


def check(folder, extra_files):
    for name, includes in {**SOUND, **extra_files}.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#include <stdio.h>\n" + "".join(f'#include "{header}" // why\n' for header in includes))
    done = subprocess.run([SCRIPT, folder], capture_output=True, text=True)
    assert not done.stderr
    return done.returncode, [line.strip() for line in done.stdout.splitlines()]


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, {}) == (0, [])


@pytest.mark.parametrize(
    ("extra_files", "modules"),
    [
        ({"xla/kernels/text.c": ["xla/kernels/grid.h"]}, {"xla/kernels/text", "xla/kernels/grid"}),
        ({"xla/client.c": ["xla/kernels/text.h"]}, {"xla/client", "xla/kernels/text"}),
        (
            {"os/a.c": ["os/b.h"], "os/b.c": ["os/c.h"], "os/c.h": ["os/a.h"]},
            {"os/a", "os/b", "os/c"},
        ),
    ],
    ids=["in a subfolder", "through a subfolder", "of three"],
)
def test_a_circle_fails_and_its_modules_are_named(tmp_path, extra_files, modules):
    status, lines = check(tmp_path, extra_files)
    assert (status, lines[0], set(lines[1:])) == (1, CIRCLE, modules)


@pytest.mark.parametrize(
    ("name", "header", "reason"),
    [
        ("base/deep/pool.c", "os/file.h", "base may not include os"),
        ("model/pass.c", "xla/client.h", "model may not include xla"),
        ("unlisted/new.c", "base/text.h", "unlisted may not include base"),
        ("cli/main.c", "unlisted/new.h", "cli may not include unlisted"),
    ],
)
def test_a_wrong_folder_order_fails(tmp_path, name, header, reason):
    assert check(tmp_path, {name: [header]}) == (1, [f"src/{name} includes {header}: {reason}"])


def test_a_circle_across_folders_is_reported_beside_the_wrong_order(tmp_path):
    status, lines = check(tmp_path, {"base/text.c": ["xla/client.h"]})
    assert status == 1 and lines[0].endswith("base may not include xla")
    assert (lines[1], set(lines[2:])) == (CIRCLE, {"base/text", "xla/client"})
