#!/usr/bin/env python3
"""The image's health check: ask the job in this container for /healthz, at the port of STREAMMERGE_LISTEN."""

import os
import sys
from http.client import HTTPConnection, HTTPException

port = int(os.environ["STREAMMERGE_LISTEN"].rpartition(":")[2])
connection = HTTPConnection("127.0.0.1", port, timeout=5)
try:
    connection.request("GET", "/healthz")
    status = connection.getresponse().status
except (OSError, HTTPException) as error:
    sys.exit(f"no answer on port {port}: {error}")
if status != 200:
    sys.exit(f"/healthz answered {status}")
