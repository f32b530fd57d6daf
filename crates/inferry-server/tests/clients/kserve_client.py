"""KServe's own clients call the model `affine`. Their protobuf names clash with tritonclient's, so they get a process."""

import asyncio
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig


def request(binary):
    x = InferInput("x", [1, 2], "FP32")
    x.set_data_from_numpy(np.array([[1, 2]], np.float32), binary_data=binary)
    return InferRequest("affine", [x])


async def main(http, grpc):
    rest, channel = InferenceRESTClient(RESTConfig(protocol="v2")), InferenceGRPCClient(grpc)
    assert await rest.is_server_live(http) and await rest.is_server_ready(http) and await rest.is_model_ready(http, "affine")
    assert await channel.is_server_live() and await channel.is_model_ready("affine")
    for binary in [False, True]:
        for response in [await rest.infer(http, request(binary), model_name="affine"), await channel.infer(request(binary))]:
            assert response.outputs[0].as_numpy().tolist() == [[7.5, 9.5]]


asyncio.run(main(f"http://{sys.argv[1]}", sys.argv[2]))
