"""Protobuf classes, made as a producer's build makes them: with Google's compiler and nothing of ours."""

from importlib.resources import files

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessageClass, GetMessages
from grpc_tools import protoc


def compile_messages(folder, sources):
    """The classes by their full names. Leaves the sources and all.desc in the folder."""
    for name, text in sources.items():
        (folder / name).write_text(text)
    paths = [f"-I{folder}", f"-I{files('grpc_tools') / '_proto'}"]
    output = [f"--descriptor_set_out={folder / 'all.desc'}", "--include_imports"]
    assert protoc.main(["protoc", *paths, *output, *sources]) == 0
    classes = GetMessages(FileDescriptorSet.FromString((folder / "all.desc").read_bytes()).file)
    nested = [inner for outer in classes.values() for inner in outer.DESCRIPTOR.nested_types]
    return classes | {inner.full_name: GetMessageClass(inner) for inner in nested}
