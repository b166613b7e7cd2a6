"""A small real model on this machine: SmolLM2-Instruct (Hugging Face, Apache 2.0), served by llama.cpp.

    .venv/bin/python benchmarks/local_model.py FOLDER [135M:Q8_0 135M:Q4_K_M 360M:Q8_0]

fetches and prepares the models in FOLDER, once. It needs micromamba and about 3 GB. Other benchmarks then use

    with serve(folder, "135M", "Q8_0") as api_base:
        ...  # the model is called "openai/local-model" there
"""

import argparse
import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

ALIAS = "local-model"
MODEL = f"openai/{ALIAS}"
LLAMA_CPP = "llama.cpp=9222=cpu*"
FILES = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")


def prepare(folder, size="135M", quantization="Q8_0"):
    """The model's GGUF file, made if it is missing."""
    folder = Path(folder).absolute()
    model = folder / f"{size}-{quantization}.gguf"
    if not model.exists():
        partial = model.with_suffix(".partial")
        if quantization == "F16":
            _run(_converter(folder), Path(__file__).with_name("smollm_gguf.py"), _weights(folder, size), partial)
        else:
            _run(_program(folder, "llama-quantize"), prepare(folder, size, "F16"), partial, quantization, 1)
        partial.rename(model)
    return model


def chat_template(folder, size="135M"):
    return json.loads((_weights(Path(folder), size) / "tokenizer_config.json").read_text())["chat_template"]


@contextmanager
def serve(folder, size="135M", quantization="Q8_0", *, port=None, template=None, options=()):
    """Yield the server's api_base. `template` replaces the chat template; `options` go to llama-server."""
    folder = Path(folder).absolute()
    port = port or free_port()
    command = [_program(folder, "llama-server"), "--model", prepare(folder, size, quantization), "--alias", ALIAS]
    command += ["--host", "127.0.0.1", "--port", port, "--offline", "--no-ui", "--threads", 1, "--parallel", 1]
    command += ["--ctx-size", 4096, "--cache-ram", 0, *options]
    log = folder / f"server-{port}.log"
    if template:
        log.with_suffix(".jinja").write_text(template)
        command += ["--chat-template-file", log.with_suffix(".jinja")]
    with log.open("w") as output, subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server:
        try:
            while not _answers(f"http://127.0.0.1:{port}/health"):
                if server.poll() is not None:
                    raise RuntimeError(f"llama-server did not start; see {log}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


def _program(folder, name):
    home = folder / "llama.cpp"
    if not (home / "bin" / name).exists():
        _run("micromamba", "create", "--yes", "--quiet", "--prefix", home, "--channel", "conda-forge", LLAMA_CPP)
    return home / "bin" / name


def _converter(folder):
    """The Python of a throwaway environment, which keeps these packages out of the project's."""
    home = folder / "converter"
    if not (home / "bin" / "hf").exists():
        _run(sys.executable, "-m", "venv", home)
        _run(home / "bin" / "pip", "install", "--quiet", "gguf", "huggingface_hub", "ml_dtypes", "safetensors")
    return home / "bin" / "python"


def _weights(folder, size):
    home = folder / size
    if not all((home / name).exists() for name in FILES):
        client = ["env", "HF_HUB_DISABLE_TELEMETRY=1", _converter(folder).with_name("hf")]
        _run(*client, "download", f"HuggingFaceTB/SmolLM2-{size}-Instruct", *FILES, "--local-dir", home)
    return home


def _run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[-2000:]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=["135M:Q8_0", "135M:Q4_K_M", "360M:Q8_0"])
    arguments = parser.parse_args()
    for name in arguments.models:
        print(prepare(arguments.folder, *name.split(":")), flush=True)
