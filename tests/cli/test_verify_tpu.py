"""jaxlib's verifiers read the programs and kernels of every TPU generation. `make verify-tpu` runs this."""

import base64
import re

import pytest
from programs import SMALL, TPUS, dumped, every_kind

pytestmark = pytest.mark.jaxlib


def kernels_in(text):
    return [base64.b64decode(body).decode() for body in sorted(set(re.findall(r'body\\": \\"([^\\]+)', text)))]


def verify(program, kernels):
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mosaic.python import tpu

    with mlir.make_ir_context() as context:
        ir.Module.parse(program).operation.verify()
        tpu.register_dialect(context)
        context.allow_unregistered_dialects = True  # a kernel's ops have a prefix, until the pass below takes it off
        for text in kernels:
            kernel = ir.Module.parse(text).operation
            passmanager.PassManager.parse("builtin.module(mosaic-serde{serialize=false})").run(kernel)
            kernel.verify()


@pytest.mark.parametrize("topology", TPUS)
def test_every_program_and_kernel_verifies(nanochat, topology):
    names = set()
    for name, text in every_kind(nanochat, topology):
        kernels = kernels_in(text)
        assert bool(kernels) == (name == "accumulate" and topology not in ("v2-8", "v3-8"))
        verify(text, kernels)
        names.add(name)
    assert names == {"accumulate", "update", "prefill-256", "decode-1", "decode-4", "decode-8"}


@pytest.mark.parametrize("flags", [["v6e-8", "--depth=24"], ["v5e-1", "--depth=12", "--serving"]], ids=["24", "12"])
def test_full_sizes_verify(nanochat, flags):
    programs = dumped(nanochat, *flags)
    assert len(programs) >= 2
    for text in programs.values():
        verify(text, kernels_in(text))


@pytest.mark.parametrize(
    "flags", [["--tuning=sft"], ["--tuning=sft", "--lora-rank=8"], ["--tuning=dpo", "--lora-rank=8"]]
)
def test_fine_tuning_verifies(nanochat, flags):
    programs = dumped(nanochat, "v6e-8", *SMALL, *flags)
    assert set(programs) == {"accumulate", "update"}
    for text in programs.values():
        verify(text, kernels_in(text))


def test_the_verifiers_refuse_a_wrong_shape_and_a_wrong_op(nanochat):
    from jaxlib.mlir.ir import MLIRError

    text = dumped(nanochat, "v5e-1", *SMALL, "--total-batch-size=2048")["accumulate"]
    kernel = kernels_in(text)[0]
    with pytest.raises(MLIRError):
        verify(text.replace("contracting_dims = [1] x [1]", "contracting_dims = [0] x [1]", 1), [])
    with pytest.raises(MLIRError):
        verify(text, [kernel.replace("arith.mulf", "arith.muli", 1)])
