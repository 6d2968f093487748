"""Replies under JSON schemas, from a model that knows nothing of JSON, checked by Python's jsonschema.

For a longer run, SCHEMA_REPLIES in the environment sets how many replies each schema gets, on both devices.
"""

import datetime
import enum
import json
import os
import uuid
from typing import Annotated, Literal

import pydantic
from conftest import TESTS, Server
from jsonschema import Draft202012Validator
from test_serve import client_of, metrics

SCHEMAS = json.loads((TESTS / "schema/schemas.json").read_text())
REPLIES = int(os.environ.get("SCHEMA_REPLIES", 0))
ASK = {"model": "m", "messages": [{"role": "user", "content": "a"}], "temperature": 1, "extra_body": {"top_k": 0}}
# The golden model's tokens begin with the bytes. Left alone, it would close a string once in 200 tokens.
CLOSES_SOON = {str(ord('"')): 3}


def check_replies(server, names):
    client, endings = client_of(server), []
    for seed, name in enumerate(names):
        validator = Draft202012Validator(SCHEMAS[name], format_checker=Draft202012Validator.FORMAT_CHECKER)
        wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMAS[name]}}
        options = {"response_format": wanted, "n": REPLIES or 2, "seed": seed, "logit_bias": CLOSES_SOON}
        for choice in client.chat.completions.create(**ASK, **options).choices:
            endings.append(choice.finish_reason)
            if choice.finish_reason == "stop":
                assert validator.is_valid(json.loads(choice.message.content)), (name, choice.message.content)
    print(f"{endings.count('stop')} of {len(endings)} replies ended by themselves, and are valid")
    assert endings.count("stop") >= 0.9 * len(endings)


def test_every_reply_that_ends_is_valid(nanochat):
    with Server(nanochat, "--source=base") as server:
        check_replies(server, SCHEMAS)


def test_schemas_on_xla_compile_nothing(nanochat):
    nanochat.env |= {"NANOCHAT_DEVICE": "xla-cpu", "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    few_programs = ["--batch-size=1"] + ([] if REPLIES else ["--speculate=off", "--context=64"])
    with Server(nanochat, "--source=base", *few_programs) as server:
        client_of(server).chat.completions.create(**ASK, max_tokens=1)
        compilations = metrics(server)["nanochat_compilations_total"]
        check_replies(server, SCHEMAS if REPLIES else ["enum", "bounded list", "set", "oneOf by type or range"])
        assert metrics(server)["nanochat_compilations_total"] == compilations > 0


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: Annotated[int, pydantic.Field(gt=0, le=9)]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    born: datetime.date


class Owner(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    likes: set[Colour]
    id: uuid.UUID | None = None
    spot: tuple[bool, Annotated[str, pydantic.Field(pattern=r"^[A-H][1-8]$")]]


def test_pydantic_takes_what_its_schema_gives(nanochat):
    with Server(nanochat, "--source=base") as server:
        options = {"response_format": Owner, "n": 6, "seed": 1, "logit_bias": CLOSES_SOON}
        choices = client_of(server).chat.completions.parse(**ASK, **options).choices
    assert {type(choice.message.parsed.pet) for choice in choices} == {Cat, Dog}


def test_a_reply_that_meets_the_limit_on_its_masks_says_so(nanochat, tmp_path):
    branches = [{"type": "string", "minLength": 99, "maxLength": 100000 + i} for i in range(1500)]
    (tmp_path / "schema.json").write_text(json.dumps({"anyOf": branches}))
    nanochat.run("generate", "-p", "a", "--schema", tmp_path / "schema.json", "--max-tokens=60")
    assert nanochat.log.count("too many alternatives") == 1 and "cut short" in nanochat.log
