import http.server
import json
import logging
import os
import shutil
import threading
import types

import pytest

# Set before JAX loads. The GPU tests alone may look for an accelerator.
if not os.environ.get("COREFQA_TEST_GPU"):
    os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # PyTorch's threads spin, and crawl beside another test process.
os.environ.pop("COREFQA_DATA", None)

from tests import helpers


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Many tests, and their subprocesses, compile the same tiny step."""
    import jax

    own = tmp_path_factory.getbasetemp()
    folder = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "compiled")
    os.environ.update(JAX_COMPILATION_CACHE_DIR=folder, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.2")
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture
def optimised():
    """For a test that runs a pretrained model, which needs the optimisations that `make test` turns off."""
    import jax

    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("COREFQA_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def shared():
    folder = helpers.ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the real data sets and golden files are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """The shipped samples, prepared as `train` and `test`."""
    import data_prep

    folder = tmp_path_factory.mktemp("data")
    for name in ("train", "test"):
        data_prep.prepare(helpers.SAMPLES / f"questions-{name}.json", name, data_dir=folder)
    return folder


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, data_dir):
    """A finished TASE run. Copy it before changing it."""
    import corefqa_jax

    workdir = tmp_path_factory.mktemp("run")
    corefqa_jax.train(helpers.tiny_config("data.eval=test"), workdir, data_dir=data_dir)
    return workdir


@pytest.fixture
def cli(capsys):
    """Runs the command in this process."""
    from corefqa_jax.cli.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        return types.SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    yield run
    for package in ("corefqa_jax", "data_prep"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [], True


@pytest.fixture
def server(monkeypatch, tmp_path):
    """`files` maps a real address to its content, or to a list of what successive requests get."""
    import pooch

    state = types.SimpleNamespace(files={}, requests=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            content = state.files.get(f"https:/{self.path}", 404)
            content = content.pop(0) if isinstance(content, list) else content
            if isinstance(content, int):
                self.send_error(content)
            else:
                self.send_response(200)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("COREFQA_MIRROR", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pooch.core, "time", types.SimpleNamespace(sleep=lambda _: None))
        monkeypatch.chdir(tmp_path)
        yield state
        running.shutdown()


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="open pages in the system's Firefox, and not in Chromium")


@pytest.fixture
def open_page(request, tmp_path):
    """Opens a file in a browser, offline. Afterwards, no page may have raised an error or asked for another file."""
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    errors, requests, opened = [], set(), set()
    with sync_playwright() as playwright:
        if request.config.getoption("firefox"):
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=shutil.which("firefox"),
                downloads_path=tmp_path / "downloads",
                firefox_user_prefs={"network.dns.disabled": True, "network.proxy.type": 0},
            )
        else:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})

        def visit(path):
            tab = context.new_page()
            tab.on("pageerror", lambda error: errors.append(error))
            tab.on("request", lambda request: requests.add(request.url))
            opened.add(path.as_uri())
            tab.goto(path.as_uri())
            return tab

        yield visit
    assert not errors and requests <= opened
