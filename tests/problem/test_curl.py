import email
import json
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.problem.curl import is_command, parse_curl, read_own_file
from autodebugger.problem.exchange import Request
from autodebugger.problem.shellwords import split_command
from autodebugger.support.errors import InputError

BODY = {"note": 'it\'s "5%" & ^ é! C:\\x', "ids": [1]}
SPELLINGS = {
    "bash": r"""curl 'http://localhost:8000/notes?tag\[\]=a%20b&n=1' \
  -H 'Accept-Encoding: gzip, br' \
  -H 'Content-Type: application/json' \
  -H 'sec-ch-ua: "Chromium";v="140"' \
  -b 'session=abc; theme=dark' \
  --data-raw $'{"note":"it\'s \\"5%\\" & ^ \u00e9\u0021 C:\\\\x","ids":[1]}' \
  --compressed""",
    "Firefox": r"""curl 'http://localhost:8000/notes?tag[]=a%20b&n=1' --globoff -X POST \
  -H 'User-Agent: Firefox/140.0' -H 'Content-Type: application/json' \
  -H 'sec-ch-ua: "Chromium";v="140"' -H 'Cookie: session=abc; theme=dark' \
  --data-raw $'{"note":"it\'s \\"5%\\" & ^ \xe9\041 C:\\\\x","ids":[1]}';""",
    "Chrome for cmd": r'''curl ^"http://localhost:8000/notes?tag^\[^\]=a^%^20b^&n=1^" ^
  -H ^"Content-Type: application/json^" ^
  -H ^"sec-ch-ua: ^\^"Chromium^\^";v=^\^"140^\^"^" ^
  -b ^"session=abc; theme=dark^" ^
  --data-raw ^"^{^\^"note^\^":^\^"it's ^\^\^\^"5^%^\^\^\^" ^& ^^ ^é^! C:^\^\^\^\x^\^",^\^"ids^\^":^[1^]^}^"''',  # noqa: E501
    "older Chrome for cmd": r'''curl "http://localhost:8000/notes?tag^\[^\]=a^%^20b&n=1" ^
  -H "Content-Type: application/json" ^
  -H "sec-ch-ua: ^\^"Chromium^\^";v=^\^"140^\^"" ^
  -H "Cookie: session=abc; theme=dark" ^
  --data-raw "^{^\^"note^\^":^\^"it's ^\^\^\^"5^%^\^\^\^" & ^^ ^é^! C:^\^\^\^\x^\^",^\^"ids^\^":^[1^]^}"''',  # noqa: E501
    "Firefox for cmd": r'''curl.exe ^"http://localhost:8000/notes?tag^[^]=a^%^20b^&n=1^" ^
  --globoff -X POST -H ^"Content-Type: application/json^" ^
  -H ^"sec-ch-ua: ^\^"Chromium^\^";v=^\^"140^\^"^" ^
  -H ^"Cookie: session=abc; theme=dark^" ^
  --data-raw ^"^{^\^"note^\^":^\^"it^'s ^\^\^\^"5^%^\^\^\^" ^& ^^ ^é^! C:^\^\x^\^",^\^"ids^\^":^[1^]^}^"''',  # noqa: E501
    "PowerShell": r"""$session = New-Object Microsoft.PowerShell.Commands.WebRequestSession
$session.Cookies.Add((New-Object System.Net.Cookie("session", "abc", "/", "localhost")))
$session.Cookies.Add((New-Object System.Net.Cookie("theme", "dark", "/", "localhost")))
Invoke-WebRequest -UseBasicParsing -Uri "http://localhost:8000/notes?tag[]=a%20b&n=1" `
-Method "POST" `
-WebSession $session `
-Headers @{
"path"="/notes"
  "Accept-Encoding"="gzip, br"
  "sec-ch-ua"="`"Chromium`";v=`"140`""
} `
-ContentType "application/json" `
-Body ([System.Text.Encoding]::UTF8.GetBytes("{`"note`":`"it's \`"5%\`" & ^ $([char]233)! C:\\x`",`"ids`":[1]}"))""",  # noqa: E501
    "older cmd": r'''curl.exe "http://localhost:8000/notes?tag[]=a%20b&n=1" -X POST ^
  -H "Content-Type: application/json" -H "sec-ch-ua: ""Chromium"";v=""140""" ^
  -H "Cookie: session=abc; theme=dark" -H "Content-Length: 3" ^
  --data-raw "{""note"":""it's \\""5%\\"" & ^ é! C:\\x"",""ids"":[1]}"''',
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_browser_spelling_gives_the_same_request(spelling, newline):
    base, request = parse_curl(SPELLINGS[spelling].replace("\n", newline))
    assert (base, str(request)) == ("http://localhost:8000", "POST /notes?tag[]=a%20b&n=1")
    assert json.loads(request.body) == BODY
    assert {name: value for name, value in request.headers if name != "User-Agent"} == {
        "Content-Type": "application/json",
        "sec-ch-ua": '"Chromium";v="140"',
        "Cookie": "session=abc; theme=dark",
    }


def test_a_line_break_in_a_body_survives_cmd():
    assert parse_curl('curl ^"http://localhost/^" --data-raw ^"a^\n\nb^"')[1].body == b"a\nb"


def test_a_form_that_was_copied_for_cmd_gets_its_carriage_returns_back():
    kind = '-H ^"Content-Type: multipart/form-data; boundary=x^"'
    request = parse_curl(f'curl localhost {kind} --data-raw ^"--x^\n\na^\n\n--x--^"')[1]
    assert request.body == b"--x\r\na\r\n--x--"


@pytest.mark.parametrize(
    "command",
    [
        "curl.exe \"localhost/a\" `\n  -H 'A: b' `\n  -b c=1 -H 'Cookie: d=2'",
        "$ curl localhost/a -H 'A: b' -b 'd=2; c=1' 2>/dev/null |jq # as copied",
        "Invoke-RestMethod 'localhost/a' -Headers @{A = 'b'; Cookie = 'd=2; c=1'}",
    ],
)
def test_a_command_is_read_as_people_type_it(command):
    assert is_command(command)
    assert parse_curl(command)[1] == Request("GET", "/a", (("A", "b"), ("Cookie", "d=2; c=1")))


def test_an_escaped_emoji_is_one_character():
    halves = 'Invoke-WebRequest localhost -Body "$([char]55357)$([char]56832)"'
    assert parse_curl(halves)[1].body == "😀".encode()
    assert parse_curl(r"curl localhost -d $'\ud83d\ude00'")[1].body == "😀".encode()


def test_nothing_is_expanded():
    assert parse_curl('curl localhost -d "$HOME `id` $(id)" | jq')[1].body == b"$HOME `id` $(id)"


def test_a_login_in_the_url_becomes_a_header():
    base, request = parse_curl("curl http://ann:p%40ss@localhost:81/x#part")
    assert (base, request.path) == ("http://localhost:81", "/x")
    assert request.headers == (("Authorization", "Basic YW5uOnBAc3M="),)


def test_a_form_with_a_file_is_the_same_multipart_request_every_time(tmp_path):
    (tmp_path / "a b.png").write_bytes(b"\x89PNG\r\n")
    command = f"curl localhost -F title=Café -F {shlex.quote(f'photo=@{tmp_path}/a b.png')}"
    request = parse_curl(command, read=read_own_file)[1]
    head = f"Content-Type: {request.header('content-type')}\r\n\r\n".encode()
    title, photo = email.message_from_bytes(head + request.body).get_payload()
    assert title.get_payload(decode=True) == "Café".encode()
    assert (photo.get_filename(), photo.get_content_type()) == ("a b.png", "image/png")
    assert photo.get_payload(decode=True) == b"\x89PNG\r\n"
    assert request == parse_curl(command, read=read_own_file)[1]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("curl 'http://localhost/a", "never closed"),
        ("curl -H 'A: b'", "no URLs"),
        ("curl localhost/a localhost/b", "2 URLs"),
        ("curl localhost -H", "has no value"),
        ("curl localhost -H nocolon", "has no colon"),
        (r"curl localhost -H $'A: b\r\nC: d'", "line break"),
        ("curl localhost -X 'GET /'", "not a method"),
        ("curl localhost --proxy localhost:1", "--proxy is not supported"),
        ("curl localhost -d @notes.txt", "would read the file"),
        ("curl localhost -F a=@notes.txt", "would read the file"),
        ("curl localhost -b jar.txt", "Cookie files"),
        ("curl localhost -d a -F b=c", "both data and form"),
        ("curl ftp://localhost/x", "not an HTTP URL"),
        ("curl localhost:99999", "not a URL"),
        ("curl 'localhost/a' ;\ncurl 'localhost/b'", "more than one"),
        ('curl ^"localhost/a^" &\r\ncurl ^"localhost/b^"', "more than one"),
        ("curl localhost -H \u201cA: b\u201d", "curly quotes"),
        ("curl localhost -H @headers.txt", "would read the file"),
        (r"curl $'localhost/\ud800'", "half of a character"),
        pytest.param("curl localhost" + " -s" * 10_000, "more than 10,000 words", id="long"),
        ('fetch("http://localhost", {});', "Copy as cURL"),
        ("Invoke-WebRequest -Uri localhost -Proxy localhost:1", "not supported at -Proxy"),
        ("Invoke-WebRequest -Uri localhost -Body $data", "not supported at -Body"),
        ("Invoke-WebRequest localhost/a;\nInvoke-WebRequest localhost/b", "2 requests"),
    ],
)
def test_a_wrong_command_is_refused_with_the_reason(command, reason):
    with pytest.raises(InputError, match=reason):
        parse_curl(command)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), max_size=4))
def test_quoted_words_come_back_as_they_were(words):
    assert split_command(shlex.join(["curl", "it's", *words])) == ["curl", "it's", *words]
    line = "".join(
        c if c.isalnum() or c == " " else f"^{c}" for c in subprocess.list2cmdline(words)
    )
    assert split_command('curl.exe ^"x^" ' + line.replace("\n", "\n\n"))[1:] == ["x", *words]


STARTS = ["curl localhost/", "curl $'", 'curl ^"localhost/^" ', "Invoke-WebRequest localhost "]
PIECES = [
    *"'\"\\^$ \n@=;:[]%#-`}&",
    *(f" {option} " for option in ("-H", "-d", "-F", "-G", "-u", "-A", "-Body", "-Headers")),
    *("\\x", "\\ud800", "\udce9", "é", "a", "a=", "a: ", ";type=", "@{", "$([char]55357)", "$'"),
]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=14))
def test_any_text_gives_a_request_or_a_clear_error(start, pieces):
    try:
        request = parse_curl(start + "".join(pieces))[1]
    except InputError as error:
        assert error.next_step
    else:
        assert request.path.isascii() and " " not in request.path
