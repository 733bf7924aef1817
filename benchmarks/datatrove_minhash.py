"""datatrove's four MinHash stages, with FineWeb-2's settings for Chinese. Run it with a Python that has datatrove.

python datatrove_minhash.py FOLDER_OF_JSONL OUT
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.hashing import HashConfig


def main(source: str, out: str) -> None:
    config = dedup.MinhashConfig(hash_config=HashConfig(precision=64), num_buckets=14, hashes_per_bucket=8)
    signatures, buckets, clusters = (f"{out}/{name}" for name in ("signatures", "buckets", "clusters"))
    stages = {
        "sign": [JsonlReader(source), dedup.MinhashDedupSignature(signatures, config=config, language="cmn_Hani")],
        "buckets": [dedup.MinhashDedupBuckets(signatures, buckets, config=config)],
        "cluster": [dedup.MinhashDedupCluster(buckets, clusters, config=config)],
        "filter": [
            JsonlReader(source),
            dedup.MinhashDedupFilter(clusters),
            JsonlWriter(f"{out}/kept", compression=None),
        ],
    }
    for name, steps in stages.items():
        tasks = config.num_buckets if name == "buckets" else 1
        LocalPipelineExecutor(steps, tasks=tasks, workers=1, logging_dir=f"{out}/logs/{name}").run()


if __name__ == "__main__":
    main(*sys.argv[1:])
