"""A self-signed certificate for the loopback address, which serves as authority, server and client."""

import subprocess
from pathlib import Path

from tests.brokers.servers import HOST, require


def self_signed(folder: Path) -> tuple[str, str]:
    """The paths of the certificate and of its key."""
    require(program="openssl")
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={HOST}".split()
    command += ["-addext", f"subjectAltName=IP:{HOST}", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key
