"""Run by test_interruptions with a network of its own, in which the only server is a stand-in for Cloud Storage."""

import fcntl
import json
import os
import socket
import struct
import sys

from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.server import create_server

SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
ADDRESS = "http://127.0.0.1:9023"
os.environ.update(STORAGE_EMULATOR_HOST=ADDRESS, TENSORSTORE_GCS_HTTP_URL=ADDRESS, TENSORSTORE_GCS_BACKEND="gcs")
os.environ.update(NO_GCE_CHECK="true", GCE_METADATA_HOST="127.0.0.1:9", GCE_METADATA_ROOT="127.0.0.1:9")
os.environ.update(GCSFS_DEFAULT_PROJECT="test", FSSPEC_GS_TOKEN="anon", GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false")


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


def main(folder):
    import corefqa_jax
    import data_prep
    from corefqa_jax.inference import export
    from corefqa_jax.storage import locks
    from data_prep.common import locations, reading, writing
    from tests import helpers

    locks.Lease.SETTLE_SECONDS = 0.01
    data, run = "gs://bucket/data", locations.absolute("gs://bucket/run")
    for name, sample in (("train", "test"), ("train", "train"), ("test", "test")):  # The second replaces the first.
        data_prep.prepare(helpers.SAMPLES / f"questions-{sample}.json", name, data_dir=data)
    config = helpers.tiny_config("checkpoint_every=4", "data.eval=test")
    helpers.crash_at(5, config, run, data)
    resumed = corefqa_jax.train(config, run, data_dir=data, stage_cache="gs://bucket/stages")
    other = corefqa_jax.train(config, "gs://bucket/other", data_dir=data, stage_cache="gs://bucket/stages")
    export.export("gs://bucket/other", "gs://bucket/exported")
    writing.copy_tree(locations.absolute("gs://bucket/exported"), locations.absolute(folder) / "exported")
    return {
        "questions": len(data_prep.read("train", data_dir=data)),
        "resumed_from": resumed["resumed_from"],
        "reused_stages": other["reused_stages"],
        "steps": [row["step"] for row in reading.read_json_lines(run / "stage-1/metrics.jsonl")],
        "checkpoints": [path.name for path in (run / "stage-1/checkpoints").iterdir()],
        "predictions": reading.read_json(run / "eval/test/predictions.json"),
    }


objects.download = download_with_generation
with create_server("127.0.0.1", 9023, in_memory=True, default_bucket="bucket"):
    check_the_stand_in()
    print(json.dumps(main(sys.argv[1])))
