"""The only code that knows an earlier format. It turns what was stored into today's values."""
