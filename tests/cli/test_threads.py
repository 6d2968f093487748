"""Everything that has threads, at once where it can be. CI also runs this file under ThreadSanitizer."""

from concurrent.futures import ThreadPoolExecutor

from conftest import TINY, Server
from test_downloads import hub, shards, stored  # noqa: F401
from test_serve import HELLO, LONG, call, send


def test_the_pool_the_loader_and_the_saver_together(nanochat, sums):
    pretrain = ["base-train", *TINY, "--total-batch-size=512", "--sample-every=6"]
    tune = ["chat-sft", "--model", nanochat.start, "--data", sums, "--max-seq-len=32", "--total-batch-size=256"]
    for stage, command in ("base", pretrain), ("chatsft", tune):
        flags = ["--num-iterations=6", "--save-every=1", "--keep-checkpoints=2", "--eval-every=3", "--eval-tokens=256"]
        for threads in "14":
            nanochat.run(*command, *flags, f"--threads={threads}", f"--model-tag={threads}")
        assert nanochat.weights("1", 6, stage).read_bytes() == nanochat.weights("4", 6, stage).read_bytes()


def test_counting_words(nanochat, tmp_path):
    for threads in "14":
        nanochat.run("tok-train", "--vocab-size=300", f"--threads={threads}", "--output", tmp_path / threads)
    assert (tmp_path / "1/tokenizer.bpe.json").read_text() == (tmp_path / "4/tokenizer.bpe.json").read_text()


def test_downloads(nanochat, hub):  # noqa: F811
    hub.faults = ["cut", 503]
    nanochat.run("dataset", "-n", 3)
    assert stored(nanochat) == shards(0, 1, 2, 6542)


def test_the_server_with_clients_of_every_kind(nanochat):
    chat = {"messages": HELLO, "max_tokens": 6, "n": 2, "seed": 1, "stop": ["zzz"], "logprobs": True}
    requests = [
        ("/v1/chat/completions", chat, 200),
        ("/v1/chat/completions", chat | {"stream": True}, 200),
        ("/v1/completions", {"prompt": "a", "max_tokens": 3, "unknown": "x" * 99_999}, 200),
        ("/v1/completions", {"prompt": "a " * 40_000}, 400),
        ("/metrics", None, 200),
        ("/v1/models", None, 200),
    ]
    with Server(nanochat, "--source=base", "--threads=3", "--batch-size=4") as server, ThreadPoolExecutor(8) as pool:

        def hang_up():
            connection = send(server, "/v1/completions", LONG | {"n": 8, "stream": True})
            with connection.getresponse() as response:
                assert response.readline()
            connection.close()

        hangups = [pool.submit(hang_up) for _ in range(2)]
        statuses = pool.map(lambda request: call(server, *request[:2])[0], requests * 4)
        assert list(statuses) == [request[2] for request in requests * 4]
        for hangup in hangups:
            hangup.result()
        last = send(server, "/v1/completions", LONG | {"n": 2, "max_tokens": 40, "stream": True}).getresponse()
    assert last.read().endswith(b"data: [DONE]\n\n")  # though the server was told to stop meanwhile
