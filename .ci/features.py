"""Check that each crate that has features builds without warnings with none of them, and with each alone."""

import json
import subprocess


def main() -> None:
    metadata = json.loads(subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"]))
    for package in metadata["packages"]:
        features = [feature for feature in package["features"] if feature != "default"]
        for feature in ["", *features] if features else []:
            print(f"{package['name']} [{feature}]", flush=True)
            choice = [f"--package={package['name']}", "--no-default-features", f"--features={feature}"]
            subprocess.run(["cargo", "clippy", "--quiet", "--no-deps", *choice, "--", "-D", "warnings"], check=True)


if __name__ == "__main__":
    main()
