"""The functional core: values in, values out. Nothing here opens a file or logs."""
