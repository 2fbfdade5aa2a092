// RUN: ROUNDTRIP
// RUN: xdsl-opt %s | filecheck %s

func.func @ops(%x: memref<8x128xf16, #asc.ub>, %n: index, %s: f32) {
  asc.vf {
    %all = ascv.create_mask b32 all
    %few = ascv.create_mask b16 vl3
    %tail, %rest = ascv.update_mask b8 %n
    %a = ascv.duplicate %s : !ascv.reg<f32>
    %b = ascv.arange %s : !ascv.reg<f32>
    %add = ascv.add %a, %b, %all : !ascv.reg<f32>
    %sub = ascv.sub %a, %b, %all : !ascv.reg<f32>
    %mul = ascv.mul %a, %b, %all : !ascv.reg<f32>
    %div = ascv.div %a, %b, %all : !ascv.reg<f32>
    %max = ascv.max %a, %b, %all : !ascv.reg<f32>
    %min = ascv.min %a, %b, %all : !ascv.reg<f32>
    %exp_sub = ascv.exp_sub %a, %b, %all : !ascv.reg<f32>
    %free = ascv.add %a, %b, %all reassoc {note} : !ascv.reg<f32>
    %adds = ascv.adds %a, %s, %all : !ascv.reg<f32>
    %muls = ascv.muls %a, %s, %all : !ascv.reg<f32>
    %maxs = ascv.maxs %a, %s, %all : !ascv.reg<f32>
    %mins = ascv.mins %a, %s, %all : !ascv.reg<f32>
    %abs = ascv.abs %a, %all : !ascv.reg<f32>
    %neg = ascv.neg %a, %all : !ascv.reg<f32>
    %exp = ascv.exp %a, %all : !ascv.reg<f32>
    %ln = ascv.ln %a, %all : !ascv.reg<f32>
    %sqrt = ascv.sqrt %a, %all : !ascv.reg<f32>
    %fma = ascv.mul_add_dst %a, %b, %b, %all reassoc : !ascv.reg<f32>
    %less = ascv.compare lt %a, %b, %all
    %same = ascv.compares eq %a, %s, %all
    %either = ascv.select %a, %b, %less : !ascv.reg<f32>
    %h = ascv.cast round %a, %all sat odd : !ascv.reg<f16>
    %wide = ascv.cast %h, %all : !ascv.reg<f32>
    %low, %high = ascv.interleave %a, %b : !ascv.reg<f32>
    %even, %odd = ascv.deinterleave %a, %b : !ascv.reg<f32>
    %row = ascv.load %x[%n, %n:] : !ascv.reg<f16>
    %one = ascv.load broadcast %x[%n:, %n] : !ascv.reg<f16>
    ascv.store pack %h, %x[%n, %n:], %all
    ascv.store %h, %x[%n, %n:] and [%rest, %n:], %all
    %plain = ascv.load_align %x + %n : !ascv.reg<f32>
    %spread = ascv.load_align unpack %x + %n : !ascv.reg<f16>
    ascv.store_align pack %h, %x + %n, %all
    %blocks = ascv.load_blocks %x + %n stride %rest, %all : !ascv.reg<f16>
    ascv.store_blocks %h, %x + %n stride %rest, %few
    %r, %m = ascv.loop %i to %n iter_args(%acc = %a, %mask = %all) {
      ascv.loop %j to %i {
        asc.barrier store -> load
      }
      ascv.yield %b, %mask
    }
  }
  func.return
}

// CHECK:      asc.vf {
// CHECK-NEXT:   %all = ascv.create_mask b32 all
// CHECK-NEXT:   %few = ascv.create_mask b16 vl3
// CHECK-NEXT:   %tail, %rest = ascv.update_mask b8 %n
// CHECK-NEXT:   %a = ascv.duplicate %s : !ascv.reg<f32>
// CHECK-NEXT:   %b = ascv.arange %s : !ascv.reg<f32>
// CHECK-NEXT:   %add = ascv.add %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %sub = ascv.sub %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %mul = ascv.mul %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %div = ascv.div %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %max = ascv.max %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %min = ascv.min %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %exp_sub = ascv.exp_sub %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %free = ascv.add %a, %b, %all reassoc {note} : !ascv.reg<f32>
// CHECK-NEXT:   %adds = ascv.adds %a, %s, %all : !ascv.reg<f32>
// CHECK-NEXT:   %muls = ascv.muls %a, %s, %all : !ascv.reg<f32>
// CHECK-NEXT:   %maxs = ascv.maxs %a, %s, %all : !ascv.reg<f32>
// CHECK-NEXT:   %mins = ascv.mins %a, %s, %all : !ascv.reg<f32>
// CHECK-NEXT:   %abs = ascv.abs %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %neg = ascv.neg %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %exp = ascv.exp %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %ln = ascv.ln %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %sqrt = ascv.sqrt %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %fma = ascv.mul_add_dst %a, %b, %b, %all reassoc : !ascv.reg<f32>
// CHECK-NEXT:   %less = ascv.compare lt %a, %b, %all
// CHECK-NEXT:   %same = ascv.compares eq %a, %s, %all
// CHECK-NEXT:   %either = ascv.select %a, %b, %less : !ascv.reg<f32>
// CHECK-NEXT:   %h = ascv.cast round %a, %all sat odd : !ascv.reg<f16>
// CHECK-NEXT:   %wide = ascv.cast %h, %all : !ascv.reg<f32>
// CHECK-NEXT:   %low, %high = ascv.interleave %a, %b : !ascv.reg<f32>
// CHECK-NEXT:   %even, %odd = ascv.deinterleave %a, %b : !ascv.reg<f32>
// CHECK-NEXT:   %row = ascv.load %x[%n, %n:] : !ascv.reg<f16>
// CHECK-NEXT:   %one = ascv.load broadcast %x[%n:, %n] : !ascv.reg<f16>
// CHECK-NEXT:   ascv.store pack %h, %x[%n, %n:], %all
// CHECK-NEXT:   ascv.store %h, %x[%n, %n:] and [%rest, %n:], %all
// CHECK-NEXT:   %plain = ascv.load_align %x + %n : !ascv.reg<f32>
// CHECK-NEXT:   %spread = ascv.load_align unpack %x + %n : !ascv.reg<f16>
// CHECK-NEXT:   ascv.store_align pack %h, %x + %n, %all
// CHECK-NEXT:   %blocks = ascv.load_blocks %x + %n stride %rest, %all : !ascv.reg<f16>
// CHECK-NEXT:   ascv.store_blocks %h, %x + %n stride %rest, %few
// CHECK-NEXT:   %r, %m = ascv.loop %i to %n iter_args(%acc = %a, %mask = %all) {
// CHECK-NEXT:     ascv.loop %j to %i {
// CHECK-NEXT:       asc.barrier store -> load
// CHECK-NEXT:     }
// CHECK-NEXT:     ascv.yield %b, %mask
// CHECK-NEXT:   }
