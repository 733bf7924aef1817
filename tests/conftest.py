"""Fixtures import what they need when used, so that tests/pretraining also runs where only training is installed."""

from pathlib import Path

import pytest

_WITHOUT_SPARK = ("pretraining", "encoders", "finetuning", "distillation")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """One process has the Spark session and the demo workspace, and the other has the tests of training."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        item.add_marker(pytest.mark.xdist_group("training" if item.path.parent.name in _WITHOUT_SPARK else "corpus"))


@pytest.fixture(scope="session")
def shared():
    data = Path(__file__).parents[2] / "shared/data"
    if not data.is_dir():
        pytest.skip("needs ../shared/data")
    return data


@pytest.fixture(scope="session")
def articles():
    """Distinct real articles of 500 characters or more, a paragraph a line."""
    from pipeline.demo.texts import articles

    return list(dict.fromkeys("\n".join(body) for _, body in articles() if sum(map(len, body)) >= 500))


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    from pipeline.demo.sample import write_sample

    folder = tmp_path_factory.mktemp("sample")
    write_sample(folder, most_articles=300)
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory, sample):
    """A workspace that has been through the whole graph. A test that writes to it takes `workspace` instead."""
    from tests.command import SMALL, wenmai

    out = tmp_path_factory.mktemp("demo") / "工作 区"
    result = wenmai("run", sample / "crawl", "--reference", sample / "reference", "--out", out, *SMALL)
    assert result.status == 0, result.err
    return out


@pytest.fixture
def workspace(demo, tmp_path):
    import shutil

    return shutil.copytree(demo, tmp_path / "copy")


@pytest.fixture(scope="session")
def s3():
    """A local S3 server with the bucket `bucket`, named by the usual variables. Yields its file system."""
    import subprocess

    import s3fs

    from tests.command import EXECUTABLE, free_port, listens, wait_until

    port = free_port()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "a secret of the tests",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [EXECUTABLE.with_name("moto_server"), "-H", "127.0.0.1", "-p", str(port)]
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        for name, value in variables.items():
            patch.setenv(name, value)
        try:
            wait_until(lambda: listens(port))
            system = s3fs.S3FileSystem(use_listings_cache=False)
            system.call_s3("create_bucket", Bucket="bucket")
            yield system
        finally:
            server.kill()
