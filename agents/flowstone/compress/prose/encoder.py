"""A local ONNX sentence encoder, named by FLOWSTONE_ENCODER. Importing this needs the extra "encoder"."""

import functools
from pathlib import Path

from flowstone.events.errors import FlowstoneError, InputError

try:
    import huggingface_hub
    import numpy
    import onnxruntime
    import tokenizers
    from huggingface_hub.errors import EntryNotFoundError
except ImportError as error:
    raise FlowstoneError("FLOWSTONE_ENCODER needs an extra: pip install 'flowstone[encoder]'") from error

DEFAULT = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # the first that is there
MAX_PIECES = 1000  # of one text
MAX_PIECE = 256  # in the model's tokens


class Encoder:
    def __init__(self, model: Path, vocabulary: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Threads would change the order of sums, and so the output.
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._tokenizer = tokenizers.Tokenizer.from_file(vocabulary).compile()

    def similarities(self, pieces: list[str], query: str | None) -> list[float]:
        """Each piece's cosine with the query, or without one with the mean of all the pieces."""
        vectors = numpy.array([self._vector(piece) for piece in pieces])
        aim = self._vector(query) if query else vectors.mean(axis=0)
        return [float(cosine) for cosine in vectors @ aim]

    def _vector(self, text: str) -> "numpy.typing.NDArray[numpy.float32]":
        encoded = self._tokenizer.encode(text.encode(errors="replace").decode())
        # A tokenizer's file may ask for padding, which would only dilute the mean.
        ids = [int(n) for n, real in zip(encoded.ids, encoded.attention_mask, strict=True) if real]
        ids = ids[:MAX_PIECE]
        known = {"input_ids": ids, "attention_mask": [1] * len(ids), "token_type_ids": [0] * len(ids)}
        feed = {
            port.name: numpy.array([known[port.name]], numpy.int64) for port in self._session.get_inputs()
        }
        output = self._session.run(None, feed)[0][0]
        vector = output.mean(axis=0) if output.ndim > 1 else output
        return numpy.asarray(vector / (numpy.linalg.norm(vector) or 1), numpy.float32)


@functools.cache
def load(name: str) -> Encoder:
    """`name` is "default", a folder, or a model on Hugging Face, which is downloaded once."""
    source = DEFAULT if name == "default" else name
    try:
        return Encoder(_file(source, MODEL_FILES), _file(source, ("tokenizer.json",)))
    except Exception as error:  # The three libraries have no common base for their errors.
        raise InputError(f"FLOWSTONE_ENCODER={name} cannot be loaded: {error}") from error


def _file(source: str, names: tuple[str, ...]) -> Path:
    folder = Path(source).expanduser()
    local = folder.is_dir() or source.startswith(("/", ".", "~"))
    for name in names:
        path = folder / name if local else huggingface_hub.try_to_load_from_cache(source, name)
        if isinstance(path, str | Path) and Path(path).is_file():
            return Path(path)
    for name in () if local else names:
        try:
            return Path(huggingface_hub.hf_hub_download(source, name))
        except EntryNotFoundError:
            continue
    raise FileNotFoundError(f"found no {' or '.join(names)} in {source}")
