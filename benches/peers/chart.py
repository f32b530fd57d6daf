"""Draw the rows that peers.py prints, or a page that holds them, as an SVG chart on standard output."""

import argparse
import math
import re
from collections import defaultdict
from html import escape
from pathlib import Path
from statistics import geometric_mean

ENGINES = {"ONNX Runtime": "#8a94a0", "OpenVINO": "#c3c9d0", "Inferry": "#0b6bcb"}
TIME = r" ([\d.]+)(?: \(\d+\))? \|"
ROW = re.compile(r"^\| (\S+) \| [^|]+ \| \d\d? \|" + TIME * len(ENGINES), re.MULTILINE)
WIDTH, LEFT, TOP, BAR, GROUP = 720, 150, 56, 9, 36


def relative_times(text: str) -> dict[str, list[float]]:
    """Each engine's time over Inferry's, as a mean over a model's data sets and thread counts."""
    rows = defaultdict(list)
    for model, *cells in ROW.findall(text):
        rows[model].append([float(cell) / float(cells[-1]) for cell in cells])
    return {model: [geometric_mean(column) for column in zip(*ratios)] for model, ratios in rows.items()}


def draw(times: dict[str, list[float]]) -> str:
    height = TOP + GROUP * len(times)
    unit = (WIDTH - LEFT - 40) / math.ceil(max(map(max, times.values())))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-size="13">Time as a multiple of Inferry\'s; shorter is faster</text>',
    ]
    for number, (engine, colour) in enumerate(ENGINES.items()):
        x = LEFT + 120 * number
        parts.append(f'<rect x="{x}" y="31" width="10" height="10" fill="{colour}"/>')
        parts.append(f'<text x="{x + 14}" y="40" font-size="12">{engine}</text>')
    for number, (model, ratios) in enumerate(times.items()):
        top = TOP + GROUP * number
        parts.append(f'<text x="{LEFT - 8}" y="{top + 18}" font-size="12" text-anchor="end">{escape(model)}</text>')
        for y, ratio, colour in zip(range(top, top + GROUP, BAR), ratios, ENGINES.values()):
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{ratio * unit:.0f}" height="{BAR - 1}" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + ratio * unit + 4:.0f}" y="{y + 7}" font-size="9">{ratio:.2f}</text>')
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    times = relative_times(parser.parse_args().table.read_text(encoding="utf-8"))
    if not times:
        parser.error("the file has no row with a time for each engine")
    print(draw(times))


if __name__ == "__main__":
    main()
