"""What an annotator does in the page."""

PASSAGE = (
    "🎻🎻 <b>Sent 1: </b>Ada Byron met Charles Babbage in London.<br></script><script>window.ran = 1</script>\r\n"
    "The inventor showed her an engine &amp; a 👩‍🔬 doll. They talked until dawn. She wrote to Ada's mother."
)


def select(tab, text):
    """As a drag does it: the browser's offsets count UTF-16 units within text nodes."""
    tab.evaluate(
        """(text) => {
          const passage = document.getElementById("passage"), start = passage.textContent.indexOf(text);
          const point = (offset) => {
            for (const { firstChild: node } of passage.children) {
              if (offset <= node.length) return [node, offset];
              offset -= node.length;
            }
          };
          getSelection().setBaseAndExtent(...point(start + text.length), ...point(start));
        }""",
        text,
    )


def drag(tab, text):
    """With the mouse, from inside a wider selection."""
    box = tab.locator("#passage span", has_text=text).first.bounding_box()
    select(tab, PASSAGE[:40])
    tab.mouse.move(box["x"] + 12, box["y"] + box["height"] / 2)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] - 12, box["y"] + box["height"] / 2, steps=4)
    tab.mouse.up()


def compose(tab, anaphor, answers, question):
    select(tab, anaphor)
    tab.click("#set-anaphor")
    for answer in answers:
        select(tab, answer)
        tab.click("#add-answer")
    tab.fill("#question", question)
    return [item.get_attribute("data-rule") for item in tab.locator("#rules .broken").all()]


def listed(tab):
    return tab.evaluate(
        "sheets.flatMap((s) => s.questions.map((q) => [q.text, ...answerTexts(s.passage, q)].join(' ')))"
    )


def write(tab, question):
    compose(tab, "She", ["Ada Byron"], question)
    tab.click("#keep")


def answer(tab, text):
    select(tab, text)
    tab.click("#add-answer")
    tab.click("#keep")


def _saved_by_firefox(tab, path):
    """Playwright is not told of Firefox's downloads, so this looks in their folder."""
    tab.click("#save")
    for _ in range(100):
        tab.wait_for_timeout(100)
        files = list((path.parent / "downloads").glob("*"))
        if len(files) == 1 and files[0].suffix == ".json" and files[0].stat().st_size:
            return files[0].replace(path)
    raise AssertionError("No file was downloaded.")


def save(tab, path):
    if tab.context.browser.browser_type.name == "firefox":
        return _saved_by_firefox(tab, path)
    with tab.expect_download() as download:
        tab.click("#save")
    download.value.save_as(path)
    return path
