"""`--help`: arguments as the docs spell them, and a long list of flags under headings."""

from typing import Any

from typer.core import TyperCommand


class Documented(TyperCommand):
    """typer's own page puts an argument's Python type beside it, and braces around it."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *usage(self)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        parameter: Any
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                sections.setdefault("Arguments", []).append((parameter.metavar, parameter.help))
            elif record := parameter.get_help_record(ctx):
                sections.setdefault(parameter.rich_help_panel or "Options", []).append(record)
        for title in sorted(sections, key=lambda title: title == "Options"):
            with formatter.section(title):
                formatter.write_dl(sections[title])


def usage(command: Any) -> list[str]:
    """A command's arguments, with brackets around those that may be left out."""
    arguments = (each for each in command.params if each.param_type_name == "argument")
    return [each.metavar if each.required else f"[{each.metavar}]" for each in arguments]
