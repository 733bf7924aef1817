from html.parser import HTMLParser

from pipeline.release import report
from tests.command import manifest


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_the_report_shows_every_reason_with_examples(demo):
    page = Page(demo / "releases/1/report.html")
    assert all(reason in page.text for reason in manifest(demo, 1)["counts"]["dropped"])
    assert "/gambling/" in page.text


def test_crawled_text_stays_text(demo, tmp_path):
    hostile = '"><script>alert(1)</script><img src=x>{{ 7 * 7 }}'
    report.write(tmp_path, manifest(demo, 1), {"kept": [dict.fromkeys(("url", "title", "text"), hostile)]})
    page = Page(tmp_path / "report.html")
    assert page.text.count(hostile) == 3
    assert not page.tags & {"script", "img", "a", "link"}
