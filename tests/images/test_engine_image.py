"""The recipe for a patched engine, on a base whose vllm is two lines long."""

import pytest

DIFF = """\
diff --git a/vllm/__init__.py b/vllm/__init__.py
--- a/vllm/__init__.py
+++ b/vllm/__init__.py
@@ -1,2 +1,2 @@
 SLIDING_LAYERS = 4
-READS_THEM = False
+READS_THEM = True
"""


@pytest.mark.lengthy
def test_the_patch_takes_effect_and_a_second_time_fails_the_build(buildah, base, tmp_path):
    (tmp_path / "__init__.py").write_text("SLIDING_LAYERS = 4\nREADS_THEM = False\n")
    (tmp_path / "sliding layers.diff").write_text(DIFF)
    engine = buildah("from", "--pull-never", base)
    buildah("copy", engine, tmp_path / "__init__.py", "/usr/lib/python3/dist-packages/vllm/")
    buildah("config", "--entrypoint", '["vllm", "serve"]', engine)
    buildah("commit", "--rm", engine, "localhost/engine")

    built = buildah.make("engine-image", BASE="localhost/engine", PATCHES=tmp_path, IMAGE="localhost/patched")
    assert built.returncode == 0, built.stdout + built.stderr
    patched = buildah("from", "--pull-never", "localhost/patched")
    assert buildah("run", "--user=65532", patched, "python3", "-c", "import vllm; print(vllm.READS_THEM)") == "True"
    assert buildah("inspect", "--format={{.OCIv1.Config.Entrypoint}}", patched) == "[vllm serve]"

    again = buildah.make("engine-image", BASE="localhost/patched", PATCHES=tmp_path, IMAGE="localhost/twice")
    assert again.returncode != 0
    assert "sliding layers.diff: its change to vllm/__init__.py does not fit, or is there already" in again.stderr
