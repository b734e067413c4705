import socket
import sys

import pytest

from tests.support.servers import free_port, listening


@pytest.mark.skipif(sys.platform != "linux", reason="other systems choose ports in other ways")
def test_a_free_port_is_closed_and_kept_for_the_server_that_asked():
    ports = {free_port() for _ in range(50)}
    for _ in range(5000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in ports
    for port in ports:
        assert not listening(port)
        socket.create_server(("127.0.0.1", port)).close()
