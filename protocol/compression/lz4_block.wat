;; Decodes one LZ4 block. `deno task build:wasm` rebuilds lz4_block_wasm.ts.
;;
;; A block is a run of sequences: a token, literals, and a match that repeats earlier output. The token holds the
;; number of literals and the match's length less four, a nibble each; a nibble of 15 is continued in further bytes.
;; The last sequence has no match.
;;
;; Copies move 16 bytes at a time and overshoot, so the caller leaves 32 spare bytes after the input and the output.
(module
  ;; Room for the largest block (4 MiB) and its output. Only what is used becomes resident; most blocks are 64 KiB.
  (memory (export "memory") 129 129)

  ;; Adds to $length the bytes from $in up to the first that is not 255. Returns the sum and the position after them.
  ;; Blocks are at most 4 MiB, so the sum cannot overflow; the caller notices a position past $inEnd.
  (func $continued (param $length i32) (param $in i32) (param $inEnd i32) (result i32 i32)
    (local $byte i32)
    (loop $bytes
      (local.set $length (i32.add (local.get $length) (local.tee $byte (i32.load8_u (local.get $in)))))
      (local.set $in (i32.add (local.get $in) (i32.const 1)))
      (br_if $bytes
        (i32.and (i32.eq (local.get $byte) (i32.const 255)) (i32.le_u (local.get $in) (local.get $inEnd)))))
    (local.get $length)
    (local.get $in))

  ;; Fills $out to $end from $from, which lies at least 16 bytes away.
  (func $copy (param $from i32) (param $out i32) (param $end i32)
    (loop $blocks
      (v128.store (local.get $out) (v128.load (local.get $from)))
      (local.set $from (i32.add (local.get $from) (i32.const 16)))
      (br_if $blocks (i32.lt_u (local.tee $out (i32.add (local.get $out) (i32.const 16))) (local.get $end)))))

  ;; Fills $out to $end by repeating the pattern between $from and $out.
  (func $repeat (param $from i32) (param $out i32) (param $end i32)
    ;; Of a 16-byte copy only one pattern's worth is right, but that doubles the pattern.
    (block $wide
      (loop $doublings
        (br_if $wide (i32.ge_u (i32.sub (local.get $out) (local.get $from)) (i32.const 16)))
        (v128.store (local.get $out) (v128.load (local.get $from)))
        (local.set $out (i32.add (local.get $out) (i32.sub (local.get $out) (local.get $from))))
        (br_if $doublings (i32.lt_u (local.get $out) (local.get $end)))
        (return)))
    (call $copy (local.get $from) (local.get $out) (local.get $end)))

  ;; Returns the number of bytes written from $outStart, or -1 if the block is malformed or would pass $outEnd.
  (func (export "decode") (param $in i32) (param $inEnd i32) (param $outStart i32) (param $outEnd i32) (result i32)
    (local $out i32) (local $end i32) (local $token i32) (local $length i32) (local $distance i32)
    (local.set $out (local.get $outStart))
    (block $malformed
      (block $lastLiterals
        (loop $sequences
          (local.set $token (i32.load8_u (local.get $in)))
          (local.set $in (i32.add (local.get $in) (i32.const 1)))

          (if (i32.eq (local.tee $length (i32.shr_u (local.get $token) (i32.const 4))) (i32.const 15))
            (then
              (call $continued (local.get $length) (local.get $in) (local.get $inEnd))
              (local.set $in)
              (local.set $length)))
          (local.set $end (i32.add (local.get $out) (local.get $length)))
          ;; The format keeps matches away from a block's end, and consumers' decoders insist on these margins.
          (br_if $lastLiterals
            (i32.gt_u (i32.add (i32.add (local.get $in) (local.get $length)) (i32.const 8)) (local.get $inEnd)))
          (br_if $malformed (i32.gt_u (i32.add (local.get $end) (i32.const 12)) (local.get $outEnd)))
          (call $copy (local.get $in) (local.get $out) (local.get $end))
          (local.set $in (i32.add (local.get $in) (local.get $length)))
          (local.set $out (local.get $end))

          (local.set $distance (i32.load16_u (local.get $in)))
          (local.set $in (i32.add (local.get $in) (i32.const 2)))
          ;; A distance of 0 wraps round, and is refused with those that reach before the block.
          (br_if $malformed
            (i32.ge_u (i32.sub (local.get $distance) (i32.const 1)) (i32.sub (local.get $out) (local.get $outStart))))
          (if (i32.eq (local.tee $length (i32.and (local.get $token) (i32.const 15))) (i32.const 15))
            (then
              (call $continued (local.get $length) (local.get $in) (local.get $inEnd))
              (local.set $in)
              (local.set $length)
              (br_if $malformed (i32.gt_u (i32.add (local.get $in) (i32.const 6)) (local.get $inEnd)))))
          (local.set $end (i32.add (i32.add (local.get $out) (local.get $length)) (i32.const 4)))
          (br_if $malformed (i32.gt_u (i32.add (local.get $end) (i32.const 5)) (local.get $outEnd)))
          (call $repeat (i32.sub (local.get $out) (local.get $distance)) (local.get $out) (local.get $end))
          (local.set $out (local.get $end))
          (br $sequences)))

      (br_if $malformed (i32.ne (i32.add (local.get $in) (local.get $length)) (local.get $inEnd)))
      (br_if $malformed (i32.gt_u (local.get $end) (local.get $outEnd)))
      (call $copy (local.get $in) (local.get $out) (local.get $end))
      (return (i32.sub (local.get $end) (local.get $outStart))))
    (i32.const -1)))
