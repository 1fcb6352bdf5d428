"""Score a labelled folder through a running node's /predict.

PNEUMOFED_TOKEN=... python -m benchmarks.accuracy http://127.0.0.1:8000 chest_xray/test
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import httpx

from ml import folders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("data", type=Path)
    given = parser.parse_args()
    headers = {"Authorization": f"Bearer {os.environ['PNEUMOFED_TOKEN']}"}

    outcomes, versions = Counter[tuple[str, str]](), set()
    with httpx.Client(base_url=given.url, headers=headers, timeout=60) as client:
        for file in folders.files_under(given.data):
            if (label := folders.label_of(file)) is None:
                continue
            answer = client.post("/predict", files={"file": (file.name, file.read_bytes())}).json()
            outcomes[label, answer.get("label") or answer["code"]] += 1
            versions.add(answer.get("model_version"))
    for (truth, outcome), count in sorted(outcomes.items()):
        print(f"{truth} answered as {outcome}: {count}")
    right = sum(count for (truth, outcome), count in outcomes.items() if truth == outcome)
    print(f"Accuracy {right / outcomes.total():.1%}, with refusals counted as wrong")
    print("Versions:", *filter(None, versions))


if __name__ == "__main__":
    main()
