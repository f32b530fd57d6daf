"""Time how `inferry generate` scales: with requests that decode together, and with a long context.

    python benches/peers/generation.py together MODEL   # tokens a second for one request and for eight
    python benches/peers/generation.py context MODEL    # a step after 16 tokens and after 4,000

Each figure is the best of the rounds.
"""

import argparse
import json
import subprocess

NEW_TOKENS = 64


def step_ms(args: argparse.Namespace, requests: int, words: int) -> float:
    """The time of one step, in which every request gets a token."""
    lines = "".join(json.dumps({"prompt": f"{k}" + " the" * words}) + "\n" for k in range(requests))
    command = [args.inferry, "generate", "--model", args.model, "--weights", args.weights, "--file", "-", "--json"]
    command += ["--temperature", "0", "--ignore-eos", "--max-new-tokens", str(NEW_TOKENS + 1)]
    output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    return max(float(json.loads(line)["generate_ms"]) for line in output.split("\n") if line) / NEW_TOKENS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", choices=["together", "context"])
    parser.add_argument("model")
    parser.add_argument("--weights", default="stored")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--inferry", default="target/release/inferry")
    args = parser.parse_args()
    other = (8, 15) if args.scenario == "together" else (1, 3999)
    rounds = [(step_ms(args, 1, 15), step_ms(args, *other)) for _ in range(args.rounds)]
    first, second = map(min, zip(*rounds))
    if args.scenario == "together":
        print(f"one request: {1e3 / first:.1f} tokens/s; eight: {8e3 / second:.1f}; {8 * first / second:.2f} times")
    else:
        print(f"a step takes {first:.2f} ms after 16 tokens, and {second:.2f} ms after 4,000")


if __name__ == "__main__":
    main()
