# Each mutant takes one part out of the fix. `mutants` must see every one caught.
schema: 1
mutants:
  no-serialisation:
    patch: spec-serialize-the-MTP-carrier-with-a-header
    edits:
      - file: common/speculative.cpp
        find: "n_seq || !has_carrier[seq_id]) {"
        replace: "n_seq || true) {"

  cleared-never:
    patch: server-clear-the-carrier-with-the-prompt
    edits:
      - file: tools/server/server-context.cpp
        find: "common_speculative_clear_state(spec, id);"
        replace: ""
      - file: tools/server/server-context.cpp
        find: "n_past == 0 || n_past != n_carried"
        replace: "n_past != n_carried"

  cleared-after-each-request:
    patch: server-clear-the-carrier-with-the-prompt
    edits:
      - file: tools/server/server-context.cpp
        find: "spec_ckpt.clear();"
        replace: "spec_ckpt.clear(); common_speculative_clear_state(spec, id);"

  ram-cache-without-carrier:
    patch: server-keep-the-carrier-in-the-RAM-cache
    edits:
      - file: tools/server/server-context.cpp
        find: "ctx_tgt, ctx_dft, spec, id);"
        replace: "ctx_tgt, ctx_dft, nullptr, id);"

  ram-cache-wipes-draft:
    patch: server-keep-the-carrier-in-the-RAM-cache
    edits:
      - file: tools/server/server-context.cpp
        find: "ctx_tgt, ctx_dft, spec, id);"
        replace: "ctx_tgt, ctx_dft, spec, id); llama_memory_seq_rm(llama_get_memory(ctx_dft), id, -1, -1);"

  ram-cache-uncounted-1.0:
    patch: server-keep-the-carrier-in-the-RAM-cache
    series: ["1.0"]
    edits:
      - { file: tools/server/server-slot-sched.cpp, find: " + state_spec.size()", replace: "" }

  ram-cache-uncounted-0.5:
    patch: server-keep-the-carrier-in-the-RAM-cache
    series: ["0.5"]
    edits:
      - { file: tools/server/server-task.cpp, find: " + state_spec.size()", replace: "" }

  copy-without-carrier:
    patch: server-copy-the-carrier-with-the-slot
    edits:
      - file: tools/server/server-context.cpp
        find: "common_speculative_set_state(spec, other.id, data_spec);"
        replace: ""

  rollback-without-carrier:
    patch: server-roll-the-carrier-back-with-a-draft
    edits:
      - file: tools/server/server-context.cpp
        find: "common_speculative_set_state(spec.get(), slot.id, ckpt.data_spec);"
        replace: ""

  no-replay:
    patch: server-rebuild-the-carrier-after-a-rewind
    edits:
      - file: common/speculative.cpp
        find: "return !is_mem_shared && !has_carrier[seq_id];"
        replace: "return seq_id < 0;"

  window-off-by-one:
    patch: server-rebuild-the-carrier-after-a-rewind
    edits:
      - file: tools/server/server-context.cpp
        find: "n_past == 0 || n_past != n_carried"
        replace: "n_past == 0"

  damaged-slot-file-accepted:
    patch: server-restore-slot-files-as-a-whole
    series: ["1.0"]
    edits:
      - file: tools/server/server-context.cpp
        find: "ctx_dft != nullptr && is_cut"
        replace: "false && is_cut"

  slot-file-without-draft:
    patch: server-restore-slot-files-as-a-whole
    series: ["0.5"]
    edits:
      - file: tools/server/server-context.cpp
        find: " || !save_slot_draft(filepath, *slot, nwrite)"
        replace: ""

  slot-file-read-unchecked:
    patch: server-survive-a-truncated-slot-file
    edits:
      - file: tools/server/server-context.cpp
        find: "    const auto path = std::filesystem::u8path(filepath);\n\n        packed.resize(n_packed);"
        replace: >-
          const auto path = std::filesystem::u8path(filepath); packed.resize(n_packed);
          llama_state_seq_load_file(ctx_tgt, filepath.c_str(), slot.id, packed.data(), n_packed, &n_packed);

  broken-checkpoint-aborts:
    patch: server-survive-a-broken-saved-state
    edits:
      - file: tools/server/server-context.cpp
        find: 'SLT_WRN(slot, "%s", "failed to restore context checkpoint, processing'
        replace: 'GGML_ABORT("%s", "failed to restore context checkpoint, processing'

  broken-entry-stays-1.0:
    patch: server-survive-a-broken-saved-state
    series: ["1.0"]
    edits:
      - file: tools/server/server-slot-sched.cpp
        find: &consume "state state = std::move(*it_best);\n        states.erase(it_best);"
        replace: &borrow "state & state = *it_best;"
      - file: tools/server/server-slot-sched.cpp
        find: &success "prompt = std::move(state.prompt);"
        replace: &erase-on-success "prompt = std::move(state.prompt); states.erase(it_best);"

  broken-entry-stays-0.5:
    patch: server-survive-a-broken-saved-state
    series: ["0.5"]
    edits:
      - { file: tools/server/server-task.cpp, find: *consume, replace: *borrow }
      - { file: tools/server/server-task.cpp, find: *success, replace: *erase-on-success }

  image-skipped:
    patch: spec-carry-the-last-row-of-an-image
    series: ["0.5"]
    edits:
      - file: common/speculative.cpp
        find: "if (!is_mem_shared && !batch_in.has_embd()) {"
        replace: "if (batch_in.has_embd()) { return true; } if (!is_mem_shared) {"

  restored-window-unused:
    patch: server-resume-from-a-restored-sliding-window
    series: ["0.5"]
    edits:
      - file: tools/server/server-context.cpp
        find: "(is_window ? 2 : 0)"
        replace: "(is_window ? 0 : 0)"

  generator-without-backend:
    patch: tests-load-backends-in-test-llama-archs
    series: ["0.5"]
    edits:
      - file: tests/test-llama-archs.cpp
        find: "llama_backend_init();"
        replace: ""

  test-runs-nothing:
    patch: tests-add-test-mtp-checkpoint
    edits:
      - file: tests/test-mtp-checkpoint.cpp
        find: "int n_failed = 0;"
        replace: "int n_failed = 0; return n_failed;"
