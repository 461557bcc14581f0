;; CRC-32C without a carry-less multiply, which WebAssembly lacks. `deno task build:wasm` rebuilds crc32c_wasm.ts.
;;
;; x^209 + x^144 + x^54 + x^39 + x^14 + 1 is a multiple of the CRC-32C polynomial, and stays one when squared, so
;; also with x^16 put for x. Adding a multiple to a message leaves its CRC alone. A pair of bytes can therefore be
;; cancelled by XORing it into the pairs 65, 155, 170, 195 and 209 places after it, and SIMD does that for eight pairs
;; at a time. Folding so from the front leaves only the last 209 pairs (418 bytes) for the slower table lookups.
;; Wider units leave more for the tables; single bytes make each load wait for the stores just before it.
;;
;; Memory:      0  eight tables of 256 words; table k is the CRC of a byte followed by k zeros
;;           8192  the remainder, on its way to the tables
;;           9822  history: the 418 folded bytes that precede the window
;;          10240  the window, into which the caller copies the input
(module
  (memory (export "memory") 1 1)
  (global $remainder i32 (i32.const 8192))
  (global $history i32 (i32.const 9822))
  (global $window (export "window") i32 (i32.const 10240))
  (global $reach (export "reach") i32 (i32.const 418))

  (start $buildTables)
  (func $buildTables
    (local $byte i32) (local $crc i32) (local $bits i32)
    (loop $bytes
      (local.set $crc (local.get $byte))
      (local.set $bits (i32.const 0))
      (loop $shifts
        (local.set $crc
          (i32.xor
            (i32.shr_u (local.get $crc) (i32.const 1))
            (i32.mul (i32.and (local.get $crc) (i32.const 1)) (i32.const 0x82f63b78))))
        ;; Of the eight stores to each entry, the last one stands.
        (i32.store
          (i32.add
            (i32.mul (i32.div_u (local.get $bits) (i32.const 8)) (i32.const 1024))
            (i32.mul (local.get $byte) (i32.const 4)))
          (local.get $crc))
        (br_if $shifts (i32.lt_u (local.tee $bits (i32.add (local.get $bits) (i32.const 1))) (i32.const 64))))
      (br_if $bytes (i32.lt_u (local.tee $byte (i32.add (local.get $byte) (i32.const 1))) (i32.const 256)))))

  ;; Advances $crc over $length bytes by table, eight at a time and then singly. An index is a byte times four.
  (func $lookUp (param $crc i32) (param $at i32) (param $length i32) (result i32)
    (local $end i32) (local $low i32)
    (local.set $end (i32.add (local.get $at) (local.get $length)))
    (block $done
      (loop $eights
        (br_if $done (i32.gt_u (i32.add (local.get $at) (i32.const 8)) (local.get $end)))
        (local.set $low (i32.xor (local.get $crc) (i32.load (local.get $at))))
        (i32.load offset=0 (i32.shl (i32.load8_u offset=7 (local.get $at)) (i32.const 2)))
        (i32.xor (i32.load offset=1024 (i32.shl (i32.load8_u offset=6 (local.get $at)) (i32.const 2))))
        (i32.xor (i32.load offset=2048 (i32.shl (i32.load8_u offset=5 (local.get $at)) (i32.const 2))))
        (i32.xor (i32.load offset=3072 (i32.shl (i32.load8_u offset=4 (local.get $at)) (i32.const 2))))
        (i32.xor (i32.load offset=4096 (i32.and (i32.shr_u (local.get $low) (i32.const 22)) (i32.const 0x3fc))))
        (i32.load offset=5120 (i32.and (i32.shr_u (local.get $low) (i32.const 14)) (i32.const 0x3fc)))
        (i32.xor (i32.load offset=6144 (i32.and (i32.shr_u (local.get $low) (i32.const 6)) (i32.const 0x3fc))))
        (i32.xor (i32.load offset=7168 (i32.and (i32.shl (local.get $low) (i32.const 2)) (i32.const 0x3fc))))
        (local.set $crc (i32.xor))
        (local.set $at (i32.add (local.get $at) (i32.const 8)))
        (br $eights)))
    (block $done
      (loop $singles
        (br_if $done (i32.eq (local.get $at) (local.get $end)))
        (local.set $low (i32.xor (local.get $crc) (i32.load8_u (local.get $at))))
        (i32.load (i32.and (i32.shl (local.get $low) (i32.const 2)) (i32.const 0x3fc)))
        (local.set $crc (i32.xor (i32.shr_u (local.get $crc) (i32.const 8))))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br $singles)))
    (local.get $crc))

  ;; XORs into each 16 bytes of the window, from $at to $end, what earlier bytes pass on to them.
  (func $fold (param $at i32) (param $end i32)
    (block $done
      (loop $blocks
        (br_if $done (i32.ge_u (local.get $at) (local.get $end)))
        (local.get $at)
        (v128.load offset=10240 (local.get $at))
        (v128.xor (v128.load offset=9822 (local.get $at))) ;; 209 pairs back
        (v128.xor (v128.load offset=9850 (local.get $at))) ;; 195
        (v128.xor (v128.load offset=9900 (local.get $at))) ;; 170
        (v128.xor (v128.load offset=9930 (local.get $at))) ;; 155
        (v128.xor (v128.load offset=10110 (local.get $at))) ;; 65
        (v128.store offset=10240)
        (local.set $at (i32.add (local.get $at) (i32.const 16)))
        (br $blocks))))

  ;; The CRC of a whole input of $length bytes in the window, by table alone.
  (func (export "short") (param $length i32) (result i32)
    (i32.xor (call $lookUp (i32.const -1) (global.get $window) (local.get $length)) (i32.const -1)))

  ;; Starts a long input. CRC-32C inverts the first four bytes, and the oldest four of history reach only those.
  (func (export "begin")
    (memory.fill (global.get $history) (i32.const 0) (global.get $reach))
    (i32.store (global.get $history) (i32.const -1)))

  ;; Takes $length bytes, a multiple of 16, from the window. At least $reach more must follow.
  (func (export "update") (param $length i32)
    (call $fold (i32.const 0) (local.get $length))
    (memory.copy (global.get $history) (i32.add (global.get $history) (local.get $length)) (global.get $reach)))

  ;; Takes the last $length bytes, at least $reach, from the window and returns the CRC.
  (func (export "finish") (param $length i32) (result i32)
    (local $start i32) (local $at i32)
    (local.set $start (i32.and (i32.sub (local.get $length) (global.get $reach)) (i32.const -16)))
    (call $fold (i32.const 0) (local.get $start))
    ;; The rest takes what earlier bytes pass on, and is zeroed in the window so as to pass nothing on itself.
    (local.set $at (local.get $start))
    (loop $blocks
      (call $fold (local.get $at) (i32.add (local.get $at) (i32.const 16)))
      (v128.store
        (i32.add (global.get $remainder) (i32.sub (local.get $at) (local.get $start)))
        (v128.load offset=10240 (local.get $at)))
      (v128.store offset=10240 (local.get $at) (v128.const i64x2 0 0))
      (br_if $blocks (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 16))) (local.get $length))))
    (i32.xor
      (call $lookUp (i32.const 0) (global.get $remainder) (i32.sub (local.get $length) (local.get $start)))
      (i32.const -1))))
