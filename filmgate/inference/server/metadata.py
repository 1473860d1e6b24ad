"""TensorFlow Serving's answer to `GET /v1/models/NAME/metadata`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap

from filmgate.inference.model import Model


def model_metadata(model: Model) -> dict[str, Any]:
    """The model's name and version, and the type and shape of each signature's inputs and outputs."""
    signatures = SignatureDefMap()
    for name in model.export.signatures:
        signature = signatures.signature_def[name]
        signature.method_name = tf.saved_model.PREDICT_METHOD_NAME
        _describe(signature.inputs, model.export.inputs(name))
        _describe(signature.outputs, model.export.results(name))
    # TensorFlow Serving prints the message with these two options.
    printed = MessageToDict(signatures, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
    return {
        "model_spec": {"name": "filmgate", "signature_name": "", "version": str(model.version or 0)},
        "metadata": {"signature_def": printed},
    }


def _describe(tensors: Any, specs: Mapping[str, tf.TensorSpec]) -> None:
    """Fills a signature's map of `TensorInfo` messages."""
    for name, spec in specs.items():
        tensors[name].name = f"{name}:0"
        tensors[name].dtype = spec.dtype.as_datatype_enum
        tensors[name].tensor_shape.CopyFrom(spec.shape.as_proto())
