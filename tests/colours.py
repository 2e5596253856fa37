"""How a page's colours come out in the browser."""

_MEASURES = """
const luminance = (colour) => {
  const [r, g, b] = colour.match(/[\\d.]+/g).map((n) => ((n / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
};
const behind = (node) => {
  const colour = getComputedStyle(node).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? (node.parentElement ? behind(node.parentElement) : 1) : luminance(colour);
};
"""


def brightness(tab, selector):
    """Of what is behind an element, from 0 to 1."""
    return tab.locator(selector).first.evaluate(f"(node) => {{ {_MEASURES} return behind(node); }}")


def hard_to_read(tab):
    """The visible texts with less contrast than the 4.5 that WCAG asks for."""
    return tab.evaluate(
        f"""() => {{ {_MEASURES}
          const hasText = (node) => [...node.childNodes].some((each) => each.data?.trim());
          const isFaint = (node) => {{
            const ink = getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"];
            const both = [luminance(ink) + 0.05, behind(node) + 0.05];
            return Math.max(...both) / Math.min(...both) < 4.5;
          }};
          const shown = [...document.body.querySelectorAll("*")].filter((node) => node.checkVisibility());
          return shown.filter(hasText).filter(isFaint).map((node) => node.textContent);
        }}"""
    )
