import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from shardfit.run_folder import REPORT

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

# Notes what is painted, points at a mark with a hostile name, and leaves its findings in the page.
SPY = """<script>
const seen = { errors: [], painted: [], tips: [] };
addEventListener("error", (event) => seen.errors.push(event.message));
addEventListener("unhandledrejection", (event) => seen.errors.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => seen.errors.push(event.blockedURI));
// Frames don't follow the browser's virtual time, and timers do.
requestAnimationFrame = (paint) => setTimeout(paint, 16);
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
  seen.painted.push(text);
  fillText.call(this, text, ...rest);
};
const all = (root) =>
  [...root.querySelectorAll("*")].flatMap((e) => [e, ...(e.shadowRoot ? all(e.shadowRoot) : [])]);
async function look() {
  for (const view of Bokeh.index.roots) {
    for (const { data_source: { data } } of view.model.renderers ?? []) {
      const at = data.tip?.findIndex((tip) => tip.includes("hacked")) ?? -1;
      if (at < 0) continue;
      const surface = all(view.el.shadowRoot).find((e) => e.matches(".bk-events"));
      const { x, y } = surface.getBoundingClientRect();
      const clientX = x + view.frame.x_scale.compute((data.x ?? data.left)[at]) + 3;
      const clientY = y + view.frame.y_scale.compute(data.y[at]);
      const pointer = { clientX, clientY, pointerType: "mouse", isPrimary: true };
      surface.dispatchEvent(new PointerEvent("pointermove", pointer));
    }
  }
  await new Promise((done) => setTimeout(done, 500));
  const tips = all(document).filter((e) => e.matches(".bk-tooltip-content"));
  seen.tips = tips.map((tip) => tip.textContent);
  seen.injected = "hacked" in window || all(document).some((e) => e.matches("img, b"));
  seen.undrawn = document.querySelectorAll(".chart:not(.drawn)").length;
}
setTimeout(look, 3000);
setTimeout(() => (document.title = JSON.stringify(seen)), 4000);
</script>"""


def look_at(page, folder):
    (folder / "page.html").write_text(page.html.replace("<style>", f"{SPY}<style>", 1))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom virtual-time-budget=5000"
    flags += " window-size=1280,900" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder}"]
    url = (folder / "page.html").as_uri()
    drawn = subprocess.run([*command, url], capture_output=True, text=True, check=True).stdout
    return json.loads(unescape(re.search("<title>(.*?)</title>", drawn)[1]))


@pytest.mark.parametrize("which", ["profile", "report"])
def test_charts_are_drawn_offline_and_text_stays_text(which, request, page, tmp_path):
    if which == "profile":
        seen = look_at(request.getfixturevalue("planted_profile"), tmp_path)
        assert "$$size$$" in seen["painted"]
    else:
        seen = look_at(page(request.getfixturevalue("class_run").place / REPORT), tmp_path)
    assert seen["errors"] == []
    assert (seen["undrawn"], seen["injected"]) == (0, False)
    assert {"$$x$$", "</script><img src=x>"} <= set(seen["painted"])
    assert any("<script>hacked=1</script>" in tip for tip in seen["tips"])
