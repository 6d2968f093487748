"""What PyTorch and Transformers give: computed where they are installed, and otherwise read from a recording."""

import json
import shutil
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from safetensors.numpy import load_file, save_file

torch, transformers = (import_module(name) if find_spec(name) else None for name in ["torch", "transformers"])


class Recorded:
    def __init__(self, folder):
        self.folder = folder

    def values(self, name, compute):
        """The JSON that `compute` returns."""
        return json.loads((self.folder / f"{name}.json").read_text())

    def arrays(self, name, compute):
        """The arrays that `compute` returns, by name."""
        return load_file(self.folder / f"{name}.safetensors")

    def checkpoint(self, name, train):
        """The weights file that `train` returns. Training again would not give the same bits on every machine."""
        return next((self.folder / name).glob("model_*"))


class Live:
    def values(self, name, compute):
        return compute()

    arrays = checkpoint = values


class Recorder(Recorded):
    def values(self, name, compute):
        lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in compute().items()]
        (self.folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return super().values(name, compute)

    def arrays(self, name, compute):
        arrays = {key: np.array(array, np.float32, order="C") for key, array in compute().items()}
        save_file(arrays, self.folder / f"{name}.safetensors")
        return super().arrays(name, compute)

    def checkpoint(self, name, train):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        shutil.copytree(train().parent, self.folder / name, ignore=shutil.ignore_patterns("optim_*", ".lock"))
        return super().checkpoint(name, train)


def loss_and_gradients(loss, parameters):
    loss.backward()
    return {"loss": loss.detach().numpy()} | {name: parameter.grad.numpy() for name, parameter in parameters}
