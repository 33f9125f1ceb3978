import json
import pickle
import re
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from interface_kit import DENSE, MATRIX, WEIGHTS, dense, finish, model, rows, start
from numpy.testing import assert_array_equal
from safetensors.numpy import save, save_file

import pipeline
from pipeline.api.blueprint import Blueprint


def read(source, description=DENSE):
    return dict(Blueprint(description, weights=source).weights)


def safetensors(tensors=WEIGHTS, name="w.safetensors"):
    save_file(tensors, name)
    return name


def typed(dtype):
    return {name: tensor.astype(dtype) for name, tensor in WEIGHTS.items()}


def npz(write=np.savez, tensors=WEIGHTS):
    write("w.npz", **tensors)
    return "w.npz"


def npy_folder():
    Path("w").mkdir()
    for name, tensor in WEIGHTS.items():
        np.save(f"w/{name}.npy", np.asfortranarray(tensor))
    return "w"


def shards(name="w"):
    Path("w").mkdir()
    homes = {name: Path(safetensors({name: WEIGHTS[name]}, f"w/{name}.safetensors")).name for name in WEIGHTS}
    Path("w/model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return name


def state_dict():
    torch = pytest.importorskip("torch")
    return {name: torch.nn.Parameter(torch.tensor(tensor).bfloat16()) for name, tensor in WEIGHTS.items()}


SOURCES = {
    "safetensors": safetensors,
    "f16": lambda: safetensors(typed(np.float16)),
    "bf16": lambda: safetensors(typed(ml_dtypes.bfloat16)),
    "f64": lambda: Path(safetensors(typed(np.float64))),
    "npz": npz,
    "compressed, big-endian": lambda: npz(np.savez_compressed, typed(">f8")),
    "npy folder": npy_folder,
    "shards": shards,
    "index": lambda: shards("w/model.safetensors.index.json"),
    "lists": lambda: {name: tensor.tolist() for name, tensor in WEIGHTS.items()},
    "counter": lambda: safetensors(WEIGHTS | {"bn.num_batches_tracked": np.array(3)}),
    "ignore": lambda: {"from": safetensors(WEIGHTS | {"head.bias": MATRIX}), "ignore": ["head.*"]},
    "state_dict": state_dict,
}


@pytest.mark.parametrize("source", SOURCES)
def test_weights_in_any_form_have_the_same_values(folder, source):
    weights = read(SOURCES[source]())
    assert weights.keys() == WEIGHTS.keys()
    for name, tensor in weights.items():
        assert_array_equal(tensor, WEIGHTS[name], strict=True)


def test_a_path_in_a_model_file_starts_from_that_file(folder, monkeypatch):
    monkeypatch.chdir("/")
    assert_array_equal(pipeline.load(folder / "dense.yaml", batch=2).run({"x": rows(2)})["raw"], dense(rows(2)))


@pytest.mark.parametrize("write", [safetensors, npz, lambda: npy_folder() + "/fc.weight.npy"])
def test_a_file_cut_anywhere_is_an_error(folder, write):
    path = Path(write())
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(pipeline.ModelError, match="cut short or damaged"):
            read(path.parts[0])


def written(name, data):
    Path(name).write_bytes(data)
    return name


def without_a_shard():
    shards()
    Path("w/fc.bias.safetensors").unlink()
    return "w"


FAULTS = {
    "none.safetensors: No such file": lambda: "none.safetensors",
    "no `fc.bias`": lambda: {"fc.weight": MATRIX},
    "save it transposed": lambda: WEIGHTS | {"fc.weight": MATRIX.T},
    "no layer reads `more.bias`": lambda: WEIGHTS | {"more.bias": MATRIX},
    "start with `module.`": lambda: safetensors({f"module.{name}": tensor for name, tensor in WEIGHTS.items()}),
    "fc.bias holds nan at [1]": lambda: safetensors(WEIGHTS | {"fc.bias": np.float32([0, np.nan])}),
    "fc.bias holds -inf at [0]": lambda: WEIGHTS | {"fc.bias": np.float16([-np.inf, 0])},
    "holds 1e+300 at [0], which is not a finite float32": lambda: WEIGHTS | {"fc.bias": np.array([1e300, 0])},
    "real numbers": lambda: WEIGHTS | {"fc.bias": np.array([1j, 0])},
    "quantised": lambda: safetensors(typed(ml_dtypes.float8_e4m3fn)),
    "pickled Python objects": lambda: npz(tensors={"arr_0": np.array(WEIGHTS)}),
    "git lfs pull": lambda: written("w.safetensors", b"version https://git-lfs.github.com/spec/v1\n"),
    "fc.bias.safetensors: No such file": without_a_shard,
    "needs a `weight_map`": lambda: written("config.json", b"{}"),
    "weights are a .safetensors": lambda: written("w.h5", b""),
    "not of the form hf://owner/repo": lambda: "hf://timm",
}


@pytest.mark.parametrize("message", FAULTS)
def test_wrong_weights_are_refused_with_the_cause(folder, message):
    with pytest.raises(pipeline.ModelError, match=re.escape(message)):
        read(FAULTS[message]())


def test_a_negative_variance_is_refused():
    norm = model([{"batch_norm": {"name": "bn", "eps": 1e-5, "gamma": False, "beta": False}}])
    with pytest.raises(pipeline.ModelError, match=r"bn\.running_var is a variance.*-0\.5"):
        pipeline.load(norm, weights={"bn.running_mean": np.zeros(3), "bn.running_var": np.array([1, -0.5, 1])})


class LeavesATrace:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("name", ["w.pt", "w.PTH", "w.pth.tar", "w.npz", "w.safetensors"])
def test_nothing_is_unpickled(folder, name):
    with pytest.raises(pipeline.ModelError):
        read(written(name, pickle.dumps(LeavesATrace())))
    assert not Path("unpickled").exists()


def test_the_lines_given_for_a_pt_file_convert_it(folder):
    pytest.importorskip("torch").save(state_dict(), "w.pt")
    with pytest.raises(pipeline.ModelError) as caught:
        read("w.pt")
    exec("\n".join(line.strip() for line in str(caught.value).splitlines()[-2:]), {})
    assert_array_equal(read("w.safetensors")["fc.weight"], MATRIX)


def test_random_weights_are_seeded_and_keep_activations_of_order_one():
    deep = model([{"dense": {"out": 256}}] * 10, ["batch", 256])
    weights, x = read("random", deep), np.ones(256)
    assert_array_equal(weights["3.weight"], read("random", deep)["3.weight"])
    for index in range(10):
        x = weights[f"{index}.weight"] @ x + weights[f"{index}.bias"]
    assert 0.5 < x.std() < 2


@pytest.fixture
def hub(tmp_path):
    """A Hub on loopback with one sharded repository. Gives its environment, and the paths that it was asked for."""
    commit, asked = "a" * 40, []
    files = {f"{name}.safetensors": save({name: tensor}) for name, tensor in WEIGHTS.items()}
    index = {"weight_map": {name: f"{name}.safetensors" for name in WEIGHTS}}
    files["model.safetensors.index.json"] = json.dumps(index).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            name, is_known = self.path.rpartition("/")[2], self.path.startswith("/me/net/")
            body = files.get(name, b"") if is_known else b""
            self.send_response(200 if body else 404)
            about = (
                {"ETag": sha256(body).hexdigest()}
                if body
                else {"X-Error-Code": "EntryNotFound" if is_known else "RepoNotFound"}
            )
            for key, value in (about | {"X-Repo-Commit": commit, "Content-Length": len(body)}).items():
                self.send_header(key, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield (
            {
                "HF_ENDPOINT": address,
                "HF_HOME": tmp_path,
                "HF_HUB_CACHE": tmp_path,
                "HF_HUB_OFFLINE": 0,
                "HF_HUB_DISABLE_TELEMETRY": 1,
                "no_proxy": "*",
            },
            asked,
        )
        server.shutdown()


def test_the_hub_is_asked_once_and_its_refusals_are_explained(hub):
    environment, asked = hub
    script = """
        import sys, pipeline
        from pipeline.api.blueprint import Blueprint
        for address in {}:
            try:
                print(Blueprint({}, weights=address).weights["fc.bias"].tolist())
            except pipeline.ModelError as error:
                print(error)
        print("huggingface_hub" in sys.modules)
    """
    addresses = ["hf://me/net", "hf://me/none", "hf://me/net/other.npz"]
    out, _ = finish(start(script.format(addresses, DENSE), environment))
    assert out.splitlines()[:3] == [
        "[0.5, -1.0]",
        "hf://me/none does not exist, or is private and needs `hf auth login`",
        "hf://me/net/other.npz has no file other.npz",
    ]
    assert f"/me/net/resolve/{'a' * 40}/fc.bias.safetensors" in asked
    asked.clear()
    assert finish(start(script.format(addresses[:1], DENSE), environment))[0].splitlines() == ["[0.5, -1.0]", "False"]
    assert asked == []
