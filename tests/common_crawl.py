"""A local server with Common Crawl's layout, which can be told to misbehave."""

import gzip
import json
import re
import threading
import time
import uuid
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.demo.pages import page

ENGLISH = "The harbour council met on Tuesday and agreed to repair the old pier before the winter storms arrive. "


def member(kind, block, **headers):
    lines = "".join(f"WARC-{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value)
    sort = {"response": "application/http; msgtype=response", "conversion": "text/plain"}.get(kind, "a/b")
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\n{lines}Content-Type: {sort}\r\nContent-Length: {len(block)}\r\n\r\n"
    return gzip.compress(head.encode() + block + b"\r\n\r\n", 6, mtime=0)


def capture(url, body, language):
    """A request, a response and its metadata."""
    identifier = f"<urn:uuid:{uuid.uuid5(uuid.NAMESPACE_URL, url)}>"
    found = [{"code-iso-639-3": code} for code in language.split(",")] if language else []
    fields = f"fetchTimeMs: 1\r\nlanguages-cld2: {json.dumps({'languages': found})}\r\n".encode()
    answer = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + body
    return (
        member("request", b"GET / HTTP/1.1\r\n\r\n", Target_URI=url),
        member("response", answer, Target_URI=url, Record_ID=identifier),
        member("metadata", fields, Target_URI=url, Concurrent_To=identifier),
    )


def pages_of(name, texts):
    """For each text a Chinese page and two English ones, as URL, HTML, text and language."""
    for number, text in enumerate(texts):
        yield f"https://zh{number}.example/{name}", page("新闻", text.split("\n")), text, "eng,zho"[4 * (number % 2) :]
        for copy in "ab":
            yield f"https://{copy}{number}.example/{name}", page("News", [ENGLISH * 5], menu=()), ENGLISH * 5, "eng"


class Server(ThreadingHTTPServer):
    """`faults[name]` is a queue of what to do with the next requests for files whose path has `name` in it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.log = {"collinfo.json": b"[]"}, defaultdict(deque), []
        self.open = self.most_open = self.sent = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client may hang up."""

    def asked(self, name):
        return [entry for entry in self.log if name in entry["path"]]

    def publish(self, crawl, pages, files=4, segments=2, labelled=True):
        pages, rows, paths = list(pages), [], defaultdict(list)
        for number in range(files):
            folder = f"crawl-data/{crawl}/segments/{1700000000000 + number % segments}.0"
            name, wet = f"{folder}/warc/{crawl}-{number:05}.warc.gz", f"{folder}/wet/{crawl}-{number:05}.warc.wet.gz"
            warc, texts = (bytearray(member("warcinfo", b"isPartOf: x\r\n")) for _ in range(2))
            for url, body, text, language in pages[len(pages) * number // files : len(pages) * (number + 1) // files]:
                request, response, metadata = capture(url, body, labelled and language)
                place = {"warc_record_offset": len(warc) + len(request), "warc_record_length": len(response)}
                rows.append({"url": url, "content_languages": language, "warc_filename": name, **place})
                warc += request + response + metadata
                texts += member(
                    "conversion", text.encode(), Target_URI=url, Identified_Content_Language=labelled and language
                )
            self.files |= {name: bytes(warc), wet: bytes(texts)}
            paths["warc"].append(name)
            paths["wet"].append(wet)
        index = pa.Table.from_pylist(rows).sort_by("url").drop_columns([] if labelled else ["content_languages"])
        for number, subset in enumerate(("warc", "warc", "robotstxt")):
            name, sink = (
                f"cc-index/table/cc-main/warc/crawl={crawl}/subset={subset}/part-{number}.parquet",
                pa.BufferOutputStream(),
            )
            pq.write_table(index.take(list(range(number % 2, len(index), 2))), sink, max(len(index) // 12, 1))
            self.files[name] = sink.getvalue().to_pybytes()
            paths["cc-index-table"].append(name)
        for kind, names in paths.items():
            self.files[f"crawl-data/{crawl}/{kind}.paths.gz"] = gzip.compress("\n".join([*names, ""]).encode())
        listed = [{"id": crawl}, *json.loads(self.files["collinfo.json"])]
        self.files["collinfo.json"] = json.dumps(listed).encode()
        return paths["warc"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path.lstrip("/")
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        with server.lock:
            # A look at the first byte is no download.
            faults = [queue for name, queue in server.faults.items() if name in path and queue]
            fault = faults[0].popleft() if faults and not (asked and asked[0] == "bytes=0-0") else None
            entry = {"path": self.path, "time": time.monotonic(), "range": asked and asked[0], "fault": fault}
            server.log.append(entry | {"agent": self.headers["User-Agent"]})
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        try:
            self.answer(server.files.get(path), asked if fault != "no range" else None, fault)
        finally:
            with server.lock:
                server.open -= 1

    def answer(self, data, asked, fault):
        status, headers = 200, {"ETag": f'"{hash(data)}"'}
        if data is None or isinstance(fault, int | tuple):
            status, *after = fault if isinstance(fault, tuple) else (fault or 404,)
            data, headers = b"Please reduce your request rate.", dict.fromkeys(["Retry-After"] * len(after), *after)
        elif asked:
            start, stop = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
            status, headers["Content-Range"] = 206, f"bytes {start}-{stop - 1}/{len(data)}"
            data = data[start : stop if fault != "short" else (start + stop) // 2]
        time.sleep(0.3 * (fault == "slow"))
        self.send_response(status)
        for name, value in (headers | ({} if fault == "no length" else {"Content-Length": len(data)})).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = fault in ("cut", "no length")
        self.server.sent += len(data) // (1 + self.close_connection)
        self.wfile.write(data[: len(data) // (1 + self.close_connection)])
