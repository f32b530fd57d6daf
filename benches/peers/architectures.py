"""Build cases of other common architectures, at odd sizes and with random weights.

Usage: python architectures.py DEST [NAME...]. Needs requirements-export.txt. Time them with peers.py.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
import zoo
from torch import Tensor, nn
from torch.nn import functional


def unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, act: type[nn.Module] = nn.ReLU) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), act())


class TextRecogniser(nn.Module):
    """A CRNN: convolutions over a line of text, then a bidirectional LSTM along it."""

    def __init__(self) -> None:
        super().__init__()
        stages = [(1, 32, 2), (32, 64, 2), (64, 128, 1), (128, 128, 1)]
        self.features = nn.Sequential(*(nn.Sequential(unit(a, b), nn.MaxPool2d((2, w))) for a, b, w in stages))
        self.lstm, self.head = nn.LSTM(256, 128, 2, bidirectional=True), nn.Linear(256, 97)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.features(x).flatten(1, 2).permute(2, 0, 1))[0]).log_softmax(-1)


class Detector(nn.Module):
    """In the manner of YOLO: split residual stages, a pooling pyramid and an upsampled neck."""

    def __init__(self) -> None:
        super().__init__()
        silu, widths = partial(unit, act=nn.SiLU), (16, 32, 64, 128)
        self.stem = silu(3, 16, 3, 2)
        self.down = nn.ModuleList(silu(a, 2 * a, 3, 2) for a in widths)
        self.inner = nn.ModuleList(nn.Sequential(silu(a, a), silu(a, a)) for a in widths)
        self.mix = nn.ModuleList(silu(3 * a, 2 * a, 1) for a in widths)
        self.pyramid, self.head = silu(512, 128, 1), nn.Sequential(silu(256, 64), nn.Conv2d(64, 85, 1))

    def forward(self, x: Tensor) -> Tensor:
        stages = [self.stem(x)]
        for down, inner, mix in zip(self.down, self.inner, self.mix):
            a, b = down(stages[-1]).split(mix[0].out_channels // 2, 1)
            stages.append(mix(torch.cat([a, b, b + inner(b)], 1)))
        top = self.pyramid(torch.cat([stages[-1], functional.max_pool2d(stages[-1], 5, 1, 2)], 1))
        return self.head(torch.cat([functional.interpolate(top, scale_factor=2.0), stages[-2]], 1)).flatten(2).sigmoid()


class Segmenter(nn.Module):
    """A small U-Net, which goes up once by a transposed convolution and once bilinearly."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, self.third = unit(3, 24), unit(24, 48, 3, 2), unit(48, 96, 3, 2)
        self.up, self.merge, self.last = nn.ConvTranspose2d(96, 48, 2, 2), unit(96, 24), unit(48, 5, 1)

    def forward(self, x: Tensor) -> Tensor:
        first = self.first(x)
        second = self.second(first)
        merged = self.merge(torch.cat([self.up(self.third(second)), second], 1))
        return self.last(torch.cat([functional.interpolate(merged, scale_factor=2.0, mode="bilinear"), first], 1))


class KeywordSpotter(nn.Module):
    """Strided 1-D convolutions over a waveform, then a GRU."""

    def __init__(self) -> None:
        super().__init__()
        later = (nn.Sequential(nn.Conv1d(128, 128, 3, 2), nn.GELU()) for _ in range(4))
        self.features = nn.Sequential(nn.Conv1d(1, 128, 10, 5), nn.GroupNorm(128, 128), nn.GELU(), *later)
        self.gru, self.head = nn.GRU(128, 160), nn.Linear(160, 35)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.gru(self.features(x).permute(2, 0, 1))[0].mean(0))


def tabular() -> nn.Module:
    layers = (nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU()) for a, b in ((57, 200), (200, 100)))
    return nn.Sequential(*layers, nn.Linear(100, 7), nn.Softmax(-1))


def export(build: Callable[[], nn.Module], shape: tuple[int, ...], folder: Path) -> None:
    torch.manual_seed(0)
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    arguments = (torch.from_numpy(x),)
    torch.onnx.export(build().eval(), arguments, folder / "model.onnx", input_names=["x"], dynamo=False, opset_version=17)
    zoo.write_case(folder, [{"x": x}], "Random weights.")


MODELS: dict[str, zoo.Builder] = {
    "text-recogniser": partial(export, TextRecogniser, (1, 1, 32, 317)),
    "detector": partial(export, Detector, (1, 3, 352, 288)),
    "segmenter": partial(export, Segmenter, (1, 3, 148, 204)),
    "keyword-spotter": partial(export, KeywordSpotter, (1, 1, 16333)),
    "mobilenet-v3": partial(export, torchvision.models.mobilenet_v3_small, (1, 3, 209, 251)),
    "tabular": partial(export, tabular, (33, 57)),
}

if __name__ == "__main__":
    zoo.main(MODELS)
