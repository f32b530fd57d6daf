"""onnxruntime's names for Inferry's exceptions."""

from ... import errors

Fail = errors.Error
InvalidArgument = errors.InputError
InvalidGraph = InvalidProtobuf = errors.ModelError
NoSuchFile = errors.FileError
NotImplemented = errors.UnsupportedError
RuntimeException = errors.LimitError
