"""A fork while another thread runs."""


def test_the_child_has_a_whole_state_and_no_lock_held(python):
    script = """
        import os, signal, threading, time
        import numpy as np
        from tessera.ops import Graph

        g = Graph()
        x = g.input("x", (), "int8", (1, 1))
        for name in "abcdefgh":
            state = g.state(name, (1 << 18,), "int8", (0, 127))
            g.update(state, g.bit_and(g.add(state, x), 127))
            for kind in ("min", "max"):
                g.output(name + kind, g.reduce(state, kind, 0))
        model = g.build(threads=2)
        runners, stop = [model, model.session()], False

        def serve(runner):
            while not stop:
                runner.run(1)

        for runner in runners:
            stop = False
            (thread := threading.Thread(target=serve, args=[runner])).start()
            for _ in range(25):
                time.sleep(0.001)
                if not (child := os.fork()):
                    signal.alarm(60)
                    before, after = (np.unique(runner.run(1)) for _ in range(2))
                    os._exit(0 if len(before) == 1 and [(int(before[0]) + 1) % 128] == after else 1)
                print(os.waitpid(child, 0)[1])
            stop = True
            thread.join()
    """
    assert python(script).split() == ["0"] * 50
