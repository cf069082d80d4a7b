"""The manifests against the operator's own schema, and against the programs that they start. No pod is run."""

import copy
import importlib
import re
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main
import yaml
from dask.utils import parse_bytes
from distributed.cli import dask_scheduler, dask_worker

from osls_dask.cli.commands import app
from osls_dask.options import EstimateOptions

pytestmark = pytest.mark.service
ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "cluster" / "kubernetes"
CRD = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"


def strict(schema):
    """As the API server reads it with strict validation: a key that the schema does not name is an error."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: strict(part) for name, part in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    if "items" in schema:
        schema["items"] = strict(schema["items"])
    return schema


@pytest.fixture(scope="module")
def validator(installed):
    (version,) = (crd := yaml.safe_load((installed("kubernetes") / CRD).read_text())["spec"])["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    schema["properties"] |= {  # the API server adds these itself
        "apiVersion": {"const": f"{crd['group']}/{version['name']}"},
        "kind": {"const": crd["names"]["kind"]},
        "metadata": {"properties": {"name": {"type": "string"}}},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(installed("kubernetes"))])
        yield importlib.import_module("jsonschema").Draft7Validator(strict(schema))


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.param


@pytest.fixture
def manifest(device):
    return yaml.safe_load((FOLDER / f"job-{device}.yaml").read_text())


def containers(manifest):
    cluster = manifest["spec"]["cluster"]["spec"]
    return [
        part["spec"]["containers"][0] for part in (manifest["spec"]["job"], cluster["scheduler"], cluster["worker"])
    ]


def keys_of(value):
    """Every (mapping, key), but for the mappings whose keys are the user's to choose."""
    if isinstance(value, list):
        for entry in value:
            yield from keys_of(entry)
    elif isinstance(value, dict):
        for key in list(value):
            yield value, key
            if key not in ("requests", "limits", "selector"):
                yield from keys_of(value[key])


def test_the_schema_takes_the_manifest(validator, manifest):
    assert [f"{error.json_path}: {error.message}" for error in validator.iter_errors(manifest)] == []


def test_the_schema_would_catch_any_misspelt_key(validator, manifest):
    changed = copy.deepcopy(manifest)
    places = list(keys_of(changed))
    assert len(places) > 80
    for mapping, key in places:
        mapping[f"{key}x"] = mapping[key]
        assert not validator.is_valid(changed), key
        del mapping[f"{key}x"]


def test_each_program_takes_its_arguments(manifest, device):
    job, scheduler, worker = containers(manifest)
    assert [part["args"][:2] for part in (job, scheduler, worker)] == [
        ["osls", "estimate"],
        ["dask", "scheduler"],
        ["dask", "worker"],
    ]
    command = typer.main.get_command(app).commands["estimate"].make_context("estimate", job["args"][2:]).params
    assert EstimateOptions.pick(command).device == device
    assert command["outputs"][0].startswith(job["volumeMounts"][0]["mountPath"])
    assert worker["volumeMounts"] == job["volumeMounts"]

    listening = dask_scheduler.main.make_context("scheduler", scheduler["args"][2:]).params
    working = dask_worker.main.make_context("worker", worker["args"][2:]).params
    assert not any([listening["preload_argv"], working["preload_argv"], working["scheduler"]])  # where strays would go
    ports = [int(listening["port"]), int(listening["dashboard_address"].lstrip(":"))]
    assert ports == [port["containerPort"] for port in scheduler["ports"]] == [8786, 8787]
    resources = worker["resources"]
    processes = int(working["n_workers"] or 1)
    assert processes * parse_bytes(working["memory_limit"]) == parse_bytes(resources["limits"]["memory"])
    assert processes * working["nthreads"] == int(resources["requests"]["cpu"])
    assert resources["limits"].get("nvidia.com/gpu") == {"cpu": None, "gpu": "1"}[device]


def test_the_service_finds_the_scheduler(manifest):
    service = manifest["spec"]["cluster"]["spec"]["scheduler"]["service"]
    labels = {"dask.org/cluster-name": manifest["metadata"]["name"], "dask.org/component": "scheduler"}
    assert service["selector"] == labels
    exposed = {port["name"]: port["containerPort"] for port in containers(manifest)[1]["ports"]}
    assert {port["targetPort"]: port["port"] for port in service["ports"]} == exposed


def test_the_dockerfile_names_the_images_and_copies_what_a_build_reads(manifest):
    text, project = (FOLDER / "Dockerfile").read_text(), tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (image,) = {container["image"] for container in containers(manifest)}
    assert f"-t {image} " in text
    copied = {name for names in re.findall(r"^COPY (.+) \S+$", text, re.MULTILINE) for name in names.split()}
    assert copied >= {"pyproject.toml", project["readme"], "osls_dask"}
    assert all((ROOT / name).exists() for name in copied)
    assert re.search(r"EXTRAS='\[(\w+)\]'", text)[1] in project["optional-dependencies"]
