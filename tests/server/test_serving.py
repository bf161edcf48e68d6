def test_replicas_that_start_together_share_one_new_database(serve, postgres, tianshu):
    database = postgres.new_database()
    replicas = [serve(database), serve(database)]
    assert tianshu("admin", "--database", database, "add-user", "Ada").returncode == 0
    assert tianshu("admin", "--database", database, "credit", "ada", "12.50").stdout == "ada has $12.50.\n"
    token = tianshu("admin", "--database", database, "token", "ada").stdout.strip()

    for replica in replicas:
        assert replica.client().get("/health").json()["status"] == "ok"
        assert replica.client(token).get("/api/cli/account").json()["balance_usd"] == "12.500000000"
    assert token not in postgres.dump(database)


def test_a_server_needs_no_set_up(serve):
    server = serve()
    assert server.url.startswith("http://127.0.0.1:")
    assert server.client(server.add_user("ada")).get("/api/cli/account").json()["handle"] == "ada"
    assert (server.home / "server.db").stat().st_mode & 0o077 == 0
