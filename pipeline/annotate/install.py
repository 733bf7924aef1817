"""Installs the default tagger, which is not on PyPI, from conda-forge's package of it."""

import hashlib
import io
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import requests

from pipeline.annotate.finding import DEFAULT
from pipeline.errors import WenmaiError

_PACKAGE = f"spacy-model-{DEFAULT}-3.8.0-pyhd8ed1ab_0"
_URL = f"https://conda.anaconda.org/conda-forge/noarch/{_PACKAGE}.conda"
_SHA256 = "d206b612314bb9d67e0e8a9ce616086f8a34a093979c7ac534b3fa55a8d1d282"


def install() -> str:
    packages = Path(sysconfig.get_path("purelib"))
    if not (packages / DEFAULT / "__init__.py").exists():
        try:
            response = requests.get(_URL, timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            raise WenmaiError(f"Cannot download {_URL}: {type(error).__name__}.") from None
        if hashlib.sha256(response.content).hexdigest() != _SHA256:
            raise WenmaiError(f"{_URL} is not the file that was expected, and was not installed.")
        packed = zipfile.ZipFile(io.BytesIO(response.content)).read(f"pkg-{_PACKAGE}.tar.zst")
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            own = [member for member in archive if member.isfile() and member.name.startswith("site-packages/")]
            # The file that makes it a package comes last, so an install that was cut short is done again.
            for member in sorted(own, key=lambda member: member.name.endswith("__init__.py")):
                member.name = member.name.removeprefix("site-packages/")
                archive.extract(member, packages)
    return f"The tagger {DEFAULT} is in {packages}."
