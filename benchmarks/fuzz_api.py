"""Runs schemathesis on a service of its own: no 500, and every reply is as the OpenAPI document says.

python benchmarks/fuzz_api.py [more options of `schemathesis run`]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from servers import cotenant_server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

if __name__ == "__main__":
    with cotenant_server() as (url, _), tempfile.TemporaryDirectory() as scratch:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
        command += ["--checks", CHECKS, "--seed", "0", "--max-examples", "100", *sys.argv[1:]]
        sys.exit(subprocess.run(command, cwd=scratch).returncode)
