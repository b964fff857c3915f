"""An example sender: posts numbered records to a job's input, and repeats each body until it is taken."""

import argparse
import itertools
import json
import os
import sys
import time
import uuid
from datetime import UTC, datetime

import httpx

BODY = 10


def deliver(client: httpx.Client, url: str, body: str) -> None:
    # A request that got no answer may have been taken. Under the same key, it is not taken again.
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    while True:
        try:
            response = client.post(url, content=body, headers=headers)
        except httpx.TransportError:
            time.sleep(1)
            continue
        if response.is_success:
            return
        if response.status_code not in (408, 503):
            sys.exit(f"{url} answered {response.status_code}: {response.text}")
        time.sleep(float(response.headers.get("Retry-After", 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="as http://localhost:8080/inputs/orders; the token is STREAMMERGE_TOKEN")
    parser.add_argument("--count", type=int, help="stop after this many records")
    parser.add_argument("--rate", type=float, default=20, help="records a second (%(default)s)")
    options = parser.parse_args()
    numbers = itertools.islice(itertools.count(), options.count)
    with httpx.Client(headers={"Authorization": f"Bearer {os.environ['STREAMMERGE_TOKEN']}"}) as client:
        while batch := list(itertools.islice(numbers, BODY)):
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            deliver(client, options.url, "".join(json.dumps({"n": n, "time": now}) + "\n" for n in batch))
            time.sleep(len(batch) / options.rate)


if __name__ == "__main__":
    main()
