"""`make install`, the .deb and the tarball: each trains and chats outside the checkout, for a user who is not root."""

import fcntl
import http.server
import json
import os
import pty
import re
import select
import shutil
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from conftest import PROGRAM, TESTS, TINY
from test_tasks import HAS_SANDBOX

SOURCE, BUILD = TESTS.parent, Path(PROGRAM).parent
CACHE = BUILD / "CMakeCache.txt"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}

pytestmark = only_plain_builds = pytest.mark.skipif(
    not CACHE.exists() or "NANOCHAT_SANITIZE:STRING=\n" not in CACHE.read_text(),
    reason="only a plain build is packaged",
)


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=3600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def make(*arguments, then=lambda output: output):
    with open(BUILD / "packaging.lock", "w") as lock:  # tests run side by side, and share the build folder
        fcntl.flock(lock, fcntl.LOCK_EX)
        return then(run("make", "-C", SOURCE, f"BUILD={BUILD}", *arguments))


def make_tarball(folder):
    """Returns a copy in the folder, made before another test can write the tarball again."""
    return Path(make("tarball", then=lambda output: shutil.copy(re.search(r"^Wrote (.*)", output, re.M)[1], folder)))


def unpack_tarball(folder):
    tarball = make_tarball(folder)
    run("tar", "-xf", tarball, "-C", folder)
    tarball.unlink()
    return next(folder.glob("nanochat-*")).rename(folder / "moved here")


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


class User:
    """Has a home with some data in it, and nothing in the environment."""

    def __init__(self, place, sums):
        self.place, self.home = place, place / "home"
        self.home.mkdir()
        self.home.chmod(0o777)
        shutil.copy(sums, self.home)
        shutil.copy(SOURCE / "docs/architecture.md", self.home / "text.txt")
        self.options = {"cwd": self.home, "env": {"HOME": str(self.home), "PATH": "/usr/bin:/bin"}, **NOBODY}

    def run(self, *command, status=0, **variables):
        return run(*command, status=status, **self.options | {"env": self.options["env"] | variables})

    def trains_and_chats(self, *program):
        self.run(*program, "tok-train", "--data=text.txt", "--vocab-size=300")
        self.run(*program, "base-train", "--data=text.txt", *TINY, "--num-iterations=5", "--threads=1")
        self.run(*program, "chat-sft", "--data=sums.jsonl", "--num-iterations=150", "--threads=1")
        reply = self.run(*program, "chat", "--prompt=3x4", "--temperature=0")
        call = re.match(r"<<(\d)\*(\d)=(\d+)>>", reply)
        assert call and int(call[1]) * int(call[2]) == int(call[3]), reply
        assert (self.home / ".cache/nanochat/chatsft_checkpoints/d2").stat().st_uid != 0
        return reply

    def asks_through_the_library(self, prefix):
        found = {"PKG_CONFIG_PATH": str(next(prefix.glob("lib*/pkgconfig")))}
        flags = self.run("pkg-config", "--cflags", "--libs", "nanochat", **found).split()
        self.run("cc", prefix / "share/doc/nanochat/examples/ask.c", "-o", "ask", *flags)
        libdir = self.run("pkg-config", "--variable=libdir", "nanochat", **found).strip()
        return self.run("./ask", ".cache/nanochat/chatsft_checkpoints/d2", "3x4", LD_LIBRARY_PATH=libdir)

    def types(self, shell, setup, line):
        """The line as it stands once an interactive shell has taken its tabs."""
        ours, theirs = pty.openpty()
        terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
        with subprocess.Popen(shell, **terminal, **self.options) as process, open(ours, "r+b", 0) as keyboard:
            os.close(theirs)
            keyboard.write(f"PS1=ready$((1+1)); {setup}\n".encode())
            shown = b""
            while b"ready2" not in shown:
                assert select.select([ours], [], [], 600)[0], shown
                shown += keyboard.read(4096)
            keyboard.write(f"{line}\x01echo >typed \x05; exit\n".encode())  # Ctrl-A and Ctrl-E
            process.wait(600)
        return (self.home / "typed").read_text().strip()


@pytest.fixture
def user(sums):
    with tempfile.TemporaryDirectory() as place:  # pytest's own folders are closed to other users
        os.chmod(place, 0o755)
        yield User(Path(place), sums)


def test_install_and_uninstall(user):
    stage = user.place / "stage"
    prefix = stage / "opt/my-prefix"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/another").touch()
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/my-prefix")
    assert user.trains_and_chats(prefix / "bin/nanochat") == user.asks_through_the_library(prefix)

    library = next(prefix.glob("lib*/libnanochat.so"))
    declared = set(re.findall(r"(nanochat_\w+)\(", (SOURCE / "include/nanochat.h").read_text()))
    assert {line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()} == declared
    assert "soname: [libnanochat.so.0]" in run("readelf", "-d", library)
    assert (prefix / "share/man/man1/nanochat.1").read_text() == run(PROGRAM, "--man")
    assert {"LICENSE", "README.md", "docs/commands.md"} <= files_in(prefix / "share/doc/nanochat")
    assert "Usage" in run("sh", "-c", '"$0" --help 2>&1', prefix / "share/nanochat/runs/first_chip.sh")

    user.options["env"] |= {"PATH": f"{prefix}/bin:/usr/bin:/bin", "TERM": "vt100"}
    line = "nanochat ben\tinf\t--quan\tint8\t--source=sf\t--model su\t--data=tex\t"
    whole = "nanochat bench infer --quant int8 --source=sft --model sums.jsonl --data=text.txt"
    assert user.types(["bash", "--norc", "-i"], f". {prefix}/share/bash-completion/completions/nanochat", line) == whole
    setup = f"fpath+=({prefix}/share/zsh/site-functions); autoload compinit; compinit -u -D; bindkey -e"
    assert user.types(["zsh", "-f", "-i"], setup, line) == whole
    script = f"source {prefix}/share/fish/vendor_completions.d/nanochat.fish; for l in $argv; complete -C $l; end"
    lines = ["nanochat ben", "nanochat bench inf", "nanochat chat --source=sf", "nanochat chat --model su"]
    offers = user.run("fish", "--no-config", "-c", script, *lines).splitlines()
    assert [offer.split("\t")[0] for offer in offers] == ["bench", "infer", "--source=sft", "sums.jsonl"]

    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/my-prefix")
    assert files_in(prefix) == {"bin/another"} and not (prefix / "share/nanochat").exists()


def test_the_deb(user):
    package = re.search(r"package: (.*) generated", make("deb"))[1]
    depends = {name.split()[0] for name in run("dpkg-deb", "--field", package, "Depends").split(",")}
    for library in ["ca-certificates", "libc6", "libcurl4", "libedit2", "libjansson4", "libmicrohttpd12"]:
        assert {library, f"{library}t64"} & depends
    run("dpkg-deb", "--extract", package, user.place / "root")
    prefix = user.place / "root/usr"
    assert user.trains_and_chats(prefix / "bin/nanochat") == user.asks_through_the_library(prefix)
    debian_places = {"man/man1/nanochat.1.gz", "doc/nanochat/copyright", "zsh/vendor-completions/_nanochat"}
    assert debian_places <= files_in(prefix / "share")


class Hub(http.server.BaseHTTPRequestHandler):
    """Has no models, and counts who got far enough to ask."""

    def do_GET(self):
        self.server.requests += 1
        self.send_error(404)

    do_HEAD = do_GET


@pytest.fixture
def hub(user):
    certificate, key = user.place / "hub.pem", user.place / "hub.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub.test"
    run("openssl", *request.split(), "-addext", "subjectAltName=DNS:hub.test", "-out", certificate, "-keyout", key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.certificate, server.requests = certificate, 0
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_tarball(user, hub):
    top = unpack_tarball(user.place)
    licences = top / "share/doc/nanochat/licences"
    assert {"libc6", "libgmp10", "libjansson4", "common-licenses/LGPL-3"} <= files_in(licences)
    assert "apt-get source glibc=" in (licences / "README").read_text()

    # On this machine it takes glibc and libstdc++ from the host, and all else from itself.
    loaded = dict(re.findall(r"(\S+) => (.*) \(", run("ldd", top / "libexec/nanochat")))
    assert {name for name, path in loaded.items() if not path.startswith(str(top))} <= files_in(top / "lib/fallback")
    (user.place / "link").symlink_to(top / "bin/nanochat")
    assert user.run(user.place / "link", "--version") == run(PROGRAM, "--version")

    if not HAS_SANDBOX:
        pytest.skip("bwrap may not make namespaces here, as under Ubuntu 24.04's AppArmor")

    # A root that has a shell and its libc, and so lacks even libm and libstdc++.
    (user.place / "hosts").write_text("127.0.0.1 hub.test\n")
    root = ["bwrap", "--bind", user.place, user.place, "--ro-bind", user.place / "hosts", "/etc/hosts", "--dev", "/dev"]
    for path in ["/bin/sh", *re.findall(r"(/\S+) \(", run("ldd", "/bin/sh"))]:
        root += ["--ro-bind", path, path]
    program = top / "bin/nanochat"
    user.trains_and_chats(*root, program)

    plugin = shutil.copy(json.loads(run(PROGRAM, "install", "xla-cpu", "--json"))["plugin"], user.place)
    check = user.run(*root, program, "devices", "--check", "--device=xla-cpu", NANOCHAT_XLA_CPU_PLUGIN=plugin)
    assert "passed" in check

    def reaches_the_hub(bundle):
        before, endpoint = hub.requests, f"https://hub.test:{hub.server_port}"
        trusting = [*root, "--ro-bind", hub.certificate, bundle]
        user.run(*trusting, program, "chat", "--model=no/model", status=1, HF_ENDPOINT=endpoint)
        return hub.requests > before

    assert reaches_the_hub("/etc/ssl/certs/ca-certificates.crt")  # Debian
    assert reaches_the_hub("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem")  # Fedora
    assert reaches_the_hub("/etc/pki/tls/certs/ca-bundle.crt")
    assert reaches_the_hub("/etc/ssl/ca-bundle.pem")  # SUSE
    assert not reaches_the_hub("/etc/elsewhere.pem")


def test_another_cmake_project_can_embed_it(tmp_path):
    """Only the project's own file is compiled: `ask` in our build links to the same target."""
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.18)
        project(outer C)
        add_subdirectory("{SOURCE}" nanochat)
        add_executable(outer ask.c)
        target_link_libraries(outer nanochat_library)
        """
    )
    shutil.copy(SOURCE / "examples/ask.c", tmp_path)
    build = tmp_path / "build"
    run("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja", "-DNANOCHAT_XLA=OFF")
    run("ninja", "-C", build, "CMakeFiles/outer.dir/ask.c.o")
    assert "nanochat/libnanochat.a" in run("ninja", "-C", build, "-t", "commands", "outer").splitlines()[-1]
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists() and not (build / "CPackConfig.cmake").exists()
