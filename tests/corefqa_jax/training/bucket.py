"""Run by test_interruptions with a network of its own, in which the only server is a stand-in for Cloud Storage."""

import fcntl
import json
import os
import socket
import struct
import sys
from http import HTTPStatus
from unittest import mock

import pytest
from gcp_storage_emulator import server
from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.server import create_server

SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
ADDRESS = "http://127.0.0.1:9023"
os.environ.update(STORAGE_EMULATOR_HOST=ADDRESS, TENSORSTORE_GCS_HTTP_URL=ADDRESS, TENSORSTORE_GCS_BACKEND="gcs")
os.environ.update(NO_GCE_CHECK="true", GCE_METADATA_HOST="127.0.0.1:9", GCE_METADATA_ROOT="127.0.0.1:9")
os.environ.update(GCSFS_DEFAULT_PROJECT="test", FSSPEC_GS_TOKEN="anon")


def download_with_generation(request, response, storage, download=objects.download):
    """Cloud Storage sends this header, and the emulator does not.

    Without it TensorStore cannot rewrite what it has read, as it must when a save takes more than one commit.
    """
    download(request, response, storage)
    if response.status < 300:
        found = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = found["generation"]


def check_the_stand_in():
    import tensorstore

    store = tensorstore.KvStore.open({"driver": "gcs", "bucket": "bucket"}).result()
    written = store.write("probe", b"text").result()
    assert store.read("probe").result().stamp.generation == written.generation


def upload_if_generation_matches(request, response, storage, insert=objects.insert):
    """The emulator ignores this precondition."""
    if wanted := request.query.get("ifGenerationMatch"):
        name = request.query["name"][0] if "name" in request.query else request.data["meta"]["name"]
        try:
            found = storage.get_file_obj(request.params["bucket_name"], name)["generation"]
        except NotFound:
            found = 0
        if int(wanted[0]) != int(found):
            response.status = HTTPStatus.PRECONDITION_FAILED
            return
    insert(request, response, storage)


def locking():
    from corefqa_jax.storage import locks
    from data_prep.common import locations

    first, second = (locks.Lease(locks.BucketObject(locations.absolute("gs://bucket/.lock"))) for _ in range(2))
    write = second._write
    second._write = lambda generation: (first.acquire(), write(generation))
    while_held = second.acquire()
    first.release()
    second._write = write
    return {"second_gets_the_lock": [while_held, second.acquire()]}


def reading_faults():
    import gcsfs.retry
    import google.auth.exceptions
    import jax.numpy as jnp
    import numpy as np
    import safetensors.numpy

    from corefqa_jax.storage import pretrained
    from data_prep import InputError
    from data_prep.common import locations, reading, writing

    path = locations.absolute("gs://bucket/half.safetensors")
    writing.write_bytes(path, safetensors.numpy.save({"w": np.array([1.5, -2], jnp.bfloat16)}))
    found = {"bf16": pretrained.read_tensors(path)["w"].astype(float).tolist(), "faults": {}}
    errors = {str(code): gcsfs.retry.HttpError({"code": code, "message": "no"}) for code in (403, 503)}
    for name, error in (errors | {"no credentials": google.auth.exceptions.DefaultCredentialsError()}).items():
        with mock.patch.object(type(path), "read_bytes", side_effect=error), pytest.raises(InputError) as caught:
            reading.read_bytes(path)
        found["faults"][name] = caught.type.__name__
    return found


def main(folder):
    from google.cloud import storage

    import corefqa_jax
    import data_prep
    from corefqa_jax.inference import export
    from data_prep.common import locations, reading, writing
    from tests import helpers

    bucket = storage.Client(project=None).bucket("bucket")
    for folder_of_the_console in ("data/", "run/", "exported/"):
        bucket.blob(folder_of_the_console).upload_from_string("")
    data, run = "gs://bucket/data", locations.absolute("gs://bucket/run")
    for name, sample in (("train", "test"), ("train", "train"), ("test", "test")):  # The second replaces the first.
        data_prep.prepare(helpers.SAMPLES / f"questions-{sample}.json", name, data_dir=data, replace=True)
    config = helpers.tiny_config("checkpoint_every=4", "data.eval=test")
    helpers.crash_at(5, config, run, data)
    resumed = corefqa_jax.train(config, run, data_dir=data, stage_cache="gs://bucket/stages")
    other = corefqa_jax.train(config, "gs://bucket/other", data_dir=data, stage_cache="gs://bucket/stages")
    export.export("gs://bucket/other", "gs://bucket/exported")
    writing.copy_tree(locations.absolute("gs://bucket/exported"), locations.absolute(folder) / "exported")
    return {
        **locking(),
        **reading_faults(),
        "questions": len(data_prep.read("train", data_dir=data)),
        "resumed_from": resumed["resumed_from"],
        "reused_stages": other["reused_stages"],
        "steps": [row["step"] for row in reading.read_json_lines(run / "stage-1/metrics.jsonl")],
        "checkpoints": [path.name for path in (run / "stage-1/checkpoints").iterdir()],
        "predictions": reading.read_json(run / "eval/test/predictions.json"),
    }


objects.download = download_with_generation
for _, methods in server.HANDLERS:
    methods.update({method: upload_if_generation_matches for method, each in methods.items() if each is objects.insert})
with create_server("127.0.0.1", 9023, in_memory=True, default_bucket="bucket"):
    check_the_stand_in()
    print(json.dumps(main(sys.argv[1])))
