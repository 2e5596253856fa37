"""Puts command lines through gcloud's own parsers, filters and formats. No command is run, and no service is asked.

    python gcloud_parsers.py SDK_FOLDER COMMAND_LINES_AS_JSON NODES_AS_JSON

Prints, as JSON, what each line would show if its zone held those TPU nodes, or the error that gcloud has for it.
"""

import contextlib
import io
import json
import sys


def main(sdk, lines, nodes):
    sys.path[:0] = [f"{sdk}/lib", f"{sdk}/lib/third_party"]
    from apitools.base.py import encoding
    from googlecloudsdk import gcloud_main
    from googlecloudsdk.api_lib.util import apis
    from googlecloudsdk.calliope import display
    from googlecloudsdk.core import log

    cli = gcloud_main.CreateCLI([])
    nodes = [encoding.DictToMessage(node, apis.GetMessagesModule("tpu", "v2").Node) for node in nodes]

    def outcome(line):
        out, err = io.StringIO(), io.StringIO()
        log.Reset(out, err)
        log.SetUserOutputEnabled(True)
        try:
            with contextlib.redirect_stderr(err):
                args = cli.top_element._parser.parse_args(line)
                command = args._GetCommand()
                if command.GetPath()[-2:] == ["tpu-vm", "list"]:
                    # The display reads the filter, and applies the command's default transforms to its keys.
                    instance = command._common_type(cli=cli, context={})
                    display.Displayer(instance, args, iter(nodes), command.ai.display_info).Display()
        except (Exception, SystemExit) as error:
            return {"error": f"{error!r} {err.getvalue()}"}
        return {"shown": out.getvalue()}

    print(json.dumps([outcome(line) for line in lines]))


if __name__ == "__main__":
    main(sys.argv[1], *map(json.loads, sys.argv[2:]))
