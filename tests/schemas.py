"""Holds the JSON Schemas in a folder to the files that slotwise reads, and to some that it refuses."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft202012Validator

GOOD = {
    "config": ["deploy/slotwise.toml", "examples/**/daemon.toml", "examples/oar.toml"],
    "scenario": ["tests/scenarios/**/*.toml", "examples/**/scenario.toml"],
    "job-file": [
        "examples/pipeline.toml",
        "examples/gang.toml",
        "examples/farm/*.toml",
    ],
}
BAD = [
    {"clutser": []},
    {"policy": {"order": {"depth": 1}}},
    {"policy": {"on_failure": "retry"}},
    {"limits": {"memory": True}},
    {"queues": {"gpu": {"priority": "high"}}},
]

for kind, patterns in GOOD.items():
    schema = json.loads(Path(sys.argv[1], f"{kind}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    for pattern in patterns:
        files = list(Path().glob(pattern))
        assert files, pattern
        for file in files:
            for error in validator.iter_errors(tomllib.loads(file.read_text())):
                sys.exit(f"{file}: {error.json_path}: {error.message}")
    for document in BAD:
        assert not validator.is_valid(document), (kind, document)
