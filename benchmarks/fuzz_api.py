"""Runs schemathesis on a service of its own: no 500, and every reply is as the OpenAPI document says.

python benchmarks/fuzz_api.py [more options of `schemathesis run`]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import schemathesis

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
KNOWN = {"model": ("resnet18", "lstm-wikitext2", "neumf"), "gpu": ("t4", "a100-sxm4-40gb", "k80")}


@schemathesis.hook
def map_body(context, body):
    """A random name is refused at once, so most become known ones and the rest of the request gets used."""
    if isinstance(body, list):
        return [map_body(context, item) for item in body]
    if not isinstance(body, dict):
        return body
    return {
        name: KNOWN[name][len(value) % 3]
        if name in KNOWN and isinstance(value, str) and len(value) % 7 != 6
        else map_body(context, value)
        for name, value in body.items()
    }


if __name__ == "__main__":
    from servers import cotenant_server

    with cotenant_server() as (url, _), tempfile.TemporaryDirectory() as scratch:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
        command += ["--checks", CHECKS, "--seed", "0", "--max-examples", "60", *sys.argv[1:]]
        environment = os.environ | {"SCHEMATHESIS_HOOKS": str(Path(__file__).resolve())}
        sys.exit(subprocess.run(command, cwd=scratch, env=environment).returncode)
