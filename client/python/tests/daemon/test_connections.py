import asyncio
import http.client
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandboxd import AsyncSandbox, Client, NotFoundError, RequestError, Sandbox, SandboxGoneError, UnreachableError

SIZES = (1, 125, 126, 65535, 65536, 3 << 20)
ECHO = """
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello")
        self.wfile.write(self.rfile.read())"""


@pytest.fixture
def serve(sb):
    servers = []

    def start(handler):
        script = f"""import http.server, socketserver\n{handler}
server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
print(server.server_address[1], end="")
server.serve_forever()"""
        servers.append(sb.start(["python3", "-uc", script]).id)
        return int(next(sb.output(servers[-1])).text)

    yield start
    for server in servers:
        sb.cancel(server)


def read_until(terminal, wanted):
    screen = b""
    while wanted not in screen:
        output = terminal.read(timeout=60)
        assert output, screen
        screen += output


def test_a_terminal_is_typed_on_resized_and_interrupted(sb, eventually):
    shell = sb.start(
        "tty >tty; stty size; read line; stty size; echo got $line; exec sleep 600", tty=True, rows=10, cols=20
    )
    with sb.terminal(shell.id) as terminal:
        read_until(terminal, b"10 20\r\n")
        with pytest.raises(TimeoutError):
            terminal.read(timeout=0.01)
        for rows in (0, 1.5, 65536, "2", True):
            with pytest.raises(RequestError):
                terminal.resize(rows, 80)
        terminal.resize(50, 132)
        eventually(lambda: sb.exec("stty size -F $(cat tty)").stdout == "50 132\n")
        terminal.write("é\n")
        read_until(terminal, "50 132\r\ngot é".encode())
        if "SANDBOXD_TEST_NO_CTRL_C" in os.environ:  # under the gVisor of 2022
            sb.signal(shell.id, "SIGINT")
        else:
            terminal.write("\x03")
        list(terminal)
        assert (terminal.result.signal, terminal.read()) == ("SIGINT", b"")
    with sb.terminal(shell.id, offset=3) as again:
        assert b"".join(again).startswith(b"20\r\n")


def test_a_terminal_carries_any_bytes_while_another_thread_reads(sb):
    pieces = [os.urandom(size) for size in SIZES]
    with ThreadPoolExecutor() as pool, sb.terminal(sb.start(["cat"], tether=True).id) as terminal:
        output = pool.submit(b"".join, terminal)
        for piece in pieces:
            terminal.write(piece)
        terminal.end_input()
        assert output.result(60) == b"".join(pieces)
        assert terminal.result.ok


def test_leaving_a_terminal_cancels_only_a_tethered_process(sb, eventually):
    free, tethered = (sb.start(["cat"], tether=tether).id for tether in (False, True))
    for process in (free, tethered):
        with sb.terminal(process) as terminal:
            terminal.write("x")
            assert terminal.read() == b"x"
    eventually(lambda: sb.process(tethered).result)
    assert (sb.process(tethered).result.outcome, sb.process(free).state) == ("cancelled", "running")
    sb.cancel(free)


def test_a_terminal_says_that_its_sandbox_has_ended():
    with Sandbox() as own, own.terminal(own.start("sleep 600").id) as terminal:
        own.destroy()
        with pytest.raises(SandboxGoneError):
            terminal.read()


def test_a_port_carries_bytes_both_ways_and_each_way_ends_by_itself(sb, serve):
    sent = os.urandom(1 << 20)
    with sb.connect(serve(ECHO)) as connection, connection.makefile("rb") as replies:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        assert replies.read() == b"hello" + sent


def test_pythons_http_client_can_use_a_port(sb, serve):
    sb.write_file("page.txt", "served")
    web = http.client.HTTPConnection("localhost")
    web.sock = sb.connect(serve("Handler = http.server.SimpleHTTPRequestHandler"))
    web.request("GET", "/page.txt")
    assert web.getresponse().read() == b"served"


def test_a_connection_that_cannot_be_had_is_an_error(sb, tmp_path):
    with pytest.raises(RequestError, match="conflict"):
        sb.connect(9)
    with pytest.raises(RequestError, match="invalid_request"):
        sb.connect(65536)
    with pytest.raises(NotFoundError):
        sb.terminal("none")
    with pytest.raises(NotFoundError):
        Sandbox.attach(sb.id, Client(tenant="another")).connect(9)
    with pytest.raises(RequestError, match="control character"):
        Sandbox.attach(sb.id, Client(tenant="a\r\nX: y")).connect(9)
    with pytest.raises(UnreachableError):
        Sandbox.attach(sb.id, Client(tmp_path / "none")).connect(9)


def test_an_async_terminal_survives_a_cancelled_read(sb):
    pieces = [os.urandom(size) for size in SIZES]

    async def type_in(terminal):
        await terminal.resize(50, 132)
        for piece in pieces:
            await terminal.write(piece)
        await terminal.end_input()

    async def main():
        box = AsyncSandbox.attach(sb.id)
        process = await box.start(["cat"], tether=True)
        async with await box.terminal(process.id) as terminal:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(terminal.read(), 0.01)
            typing = asyncio.create_task(type_in(terminal))
            assert b"".join([output async for output in terminal]) == b"".join(pieces)
            await typing
            assert terminal.result.ok

    asyncio.run(main())


def test_an_async_port_is_a_pair_of_streams(sb, serve):
    port, sent = serve(ECHO), os.urandom(1 << 20)

    async def main():
        reader, writer = await AsyncSandbox.attach(sb.id).connect(port)
        writer.write(sent)
        writer.write_eof()
        assert await reader.read() == b"hello" + sent
        writer.close()
        with pytest.raises(RequestError, match="conflict"):
            await AsyncSandbox.attach(sb.id).connect(9)

    asyncio.run(main())
