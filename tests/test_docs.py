import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from keepalive_daemon import config_file
from keepalive_daemon.jsonc import parse_jsonc
from scripts import reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_reference_is_what_the_code_gives():
    for file, text in reference.files().items():
        assert file.read_text() == text, "run scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_config_in_the_docs_loads_and_fits_the_schema(tmp_path):
    schema = json.loads((ROOT / "docs/config.schema.json").read_text())
    texts = "\n".join(page.read_text() for page in PAGES)
    found = re.findall(r"```jsonc?\n(.*?)```", texts, re.DOTALL) + re.findall(r'`(\{"\w+": [^`<]*\})`', texts)
    configs = [text for text in found if next(iter(parse_jsonc(text))) in schema["properties"]]
    assert len(configs) >= 10
    for text in configs:
        (file := tmp_path / "config.jsonc").write_text(text)
        config_file.load(file)
        jsonschema.validate(parse_jsonc(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"stallMS": 1}, schema)


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*line):
        return subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "zipfile", "--extract", wheel, ".")
    assert run(sys.executable, "-c", "import keepalive_daemon as k; print(k.__file__)").startswith(str(tmp_path))
    assert '"trigger":"stall"' in run(
        sys.executable, "-m", "keepalive_daemon", "replay", ROOT / "examples/stall.ndjson"
    )
    run(sys.executable, "-m", "keepalive_daemon", "install", "--no-service")
    assert "Type=notify" in (tmp_path / "keepalive_daemon/host/opencode-keepalive.service").read_text()
