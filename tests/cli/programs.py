"""The programs that `plan --dump` writes, which takes no plugin."""

SMALL = "--depth=2 --aspect-ratio=128 --n-kv-head=1 --max-seq-len=512 --vocab-size=1024 --num-iterations=100".split()
TPUS = "v2-8 v3-8 v4-8 v5e-1 v5e-8 v5p-8 v6e-8 v6e-16 tpu7x-8".split()


def dumped(nanochat, topology, *flags):
    """Each program's text, by its name."""
    folder = nanochat.home / f"dump-{len(list(nanochat.home.glob('dump-*')))}"
    missing = str(nanochat.home / "no-plugin.so")
    nanochat.env |= {"TPU_LIBRARY_PATH": missing, "NANOCHAT_CUDA_PLUGIN": missing}
    nanochat.refuses("plan", "--topology", topology, "--dump", folder, *flags, saying=["no-plugin.so"])
    return {path.stem: path.read_text() for path in folder.glob("*.mlir")}


def every_kind(nanochat, topology):
    """Training and serving, with each option that adds ops."""
    training = [*SMALL, "--total-batch-size=16384"]
    serving = [*SMALL, "--serving", "--batch-size=8"]
    exits = ["--depth=3", "--aspect-ratio=85", "--train-exit"]
    for flags in (
        training,
        [*training, *exits, "--recompute"],
        serving,
        [*serving, *exits, "--early-exit=0.5", "--quant=int8"],
        [*serving, *exits, "--lossless", "--quant=int4", "--batch-size=4"],
    ):
        yield from dumped(nanochat, topology, *flags).items()
