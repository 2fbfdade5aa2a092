// RUN: ROUNDTRIP
// RUN: xdsl-opt %s | filecheck %s

func.func @ops(%x: memref<8x128xf16, #asc.ub>, %n: index, %s: f32, %k: i16) {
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
    %thirds = ascv.create_mask b32 m3
    %both = ascv.mask_and %all, %few, %tail
    %any = ascv.mask_or %all, %few, %tail
    %one_of = ascv.mask_xor %all, %few, %tail
    %others = ascv.mask_not %few, %all
    %kept = ascv.mask_move %few, %all
    %picked = ascv.mask_select %all, %few, %tail
    %narrow = ascv.mask_pack high %few
    %broad = ascv.mask_unpack %few
    %front, %back = ascv.mask_interleave b16 %all, %few
    %left, %right = ascv.mask_deinterleave b32 %all, %few
    %third = ascv.mask_from_bits %a part 2
    %down = ascv.arange decreasing %s : !ascv.reg<f32>
    %some = ascv.duplicate_masked %s, %few : !ascv.reg<f32>
    %leader = ascv.duplicate_merging %a, %b, %few : !ascv.reg<f32>
    %copy = ascv.move %a : !ascv.reg<f32>
    %blend = ascv.move_merging %a, %b, %few : !ascv.reg<f32>
    %most = ascv.merging max %a, %a, %b, %few : !ascv.reg<f32>
    %quotient = ascv.div exact_subnormal %a, %b, %all : !ascv.reg<f32>
    %relu = ascv.relu %a, %all : !ascv.reg<f32>
    %gap = ascv.abs_sub %a, %b, %all : !ascv.reg<f32>
    %axpy = ascv.axpy %a, %b, %s, %all : !ascv.reg<f32>
    %horner = ascv.mul_dst_add %a, %b, %b, %all : !ascv.reg<f32>
    %whole = ascv.truncate floor %a, %all : !ascv.reg<f32>
    %u = ascv.bitcast %a : !ascv.reg<ui32>
    %count = ascv.cast trunc %a, %all sat : !ascv.reg<i32>
    %and = ascv.and %u, %u, %all : !ascv.reg<ui32>
    %or = ascv.or %u, %u, %all : !ascv.reg<ui32>
    %xor = ascv.xor %u, %u, %all : !ascv.reg<ui32>
    %not = ascv.not %u, %all : !ascv.reg<ui32>
    %up = ascv.shift_left %u, %count, %all : !ascv.reg<ui32>
    %less_bits = ascv.shift_right %u, %count, %all : !ascv.reg<ui32>
    %ups = ascv.shift_lefts %u, %k, %all : !ascv.reg<ui32>
    %downs = ascv.shift_rights %u, %k, %all : !ascv.reg<ui32>
    %fp8 = ascv.cast %a, %all sat lane3 : !ascv.reg<f8E4M3FN>
    %hif8 = ascv.cast hybrid %a, %all lane2 : !ascv.reg<!ascv.hifloat8>
    %fp4 = ascv.bitcast %a : !ascv.reg<!ascv.fp4x2_e2m1>
    %scaled = ascv.muls_cast %a, %s, %all odd : !ascv.reg<f16>
    %soft = ascv.exp_sub_widen %h, %h, %few odd : !ascv.reg<f32>
    %short = ascv.pack high %u : !ascv.reg<ui16>
    %long = ascv.unpack %short : !ascv.reg<ui32>
    %total = ascv.reduce sum %short, %all : !ascv.reg<ui32>
    %tops = ascv.reduce_block max %a, %all : !ascv.reg<f32>
    %pairs = ascv.reduce_pairs %a, %all : !ascv.reg<f32>
    %permuted = ascv.gather_lanes %a, %u : !ascv.reg<f32>
    %dense = ascv.squeeze %a, %few : !ascv.reg<f32>
    %sparse = ascv.load unpack %x[%n, %n:] every 4 : !ascv.reg<f16>
    %slow = ascv.load %x[%n:, %n] repeat 32 : !ascv.reg<f16>
    ascv.store first %h, %x[%n, %n:], %all
    %scales = ascv.load_align per_block %x + %n : !ascv.reg<f16>
    %evens, %odds = ascv.load_deinterleave %x + %n : !ascv.reg<f32>
    ascv.store_interleave %a, %b, %x + %n, %all
    %gathered = ascv.gather %x + %n index %short, %all : !ascv.reg<f16>
    %rows = ascv.gather_blocks %x + %n index %u, %all : !ascv.reg<f16>
    ascv.scatter %a, %x + %n index %u, %all
    %flags = ascv.load_mask downsample %x + %n
    ascv.store_mask pack %flags, %x + %n
    %primed = ascv.load_unalign_pre %x + %n
    %shifted, %next = ascv.load_unalign %x + %n, %primed : !ascv.reg<f32>
    %unset = ascv.undefined : !ascv.reg<f32>
    %empty = ascv.empty_stream
    %open = ascv.store_unalign %a, %x + %n count %rest, %empty
    %longer = ascv.store_mask_unalign b32 %all, %x + %n, %open
    ascv.store_unalign_post %x + %n, %longer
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
// CHECK-NEXT:   %thirds = ascv.create_mask b32 m3
// CHECK-NEXT:   %both = ascv.mask_and %all, %few, %tail
// CHECK-NEXT:   %any = ascv.mask_or %all, %few, %tail
// CHECK-NEXT:   %one_of = ascv.mask_xor %all, %few, %tail
// CHECK-NEXT:   %others = ascv.mask_not %few, %all
// CHECK-NEXT:   %kept = ascv.mask_move %few, %all
// CHECK-NEXT:   %picked = ascv.mask_select %all, %few, %tail
// CHECK-NEXT:   %narrow = ascv.mask_pack high %few
// CHECK-NEXT:   %broad = ascv.mask_unpack %few
// CHECK-NEXT:   %front, %back = ascv.mask_interleave b16 %all, %few
// CHECK-NEXT:   %left, %right = ascv.mask_deinterleave b32 %all, %few
// CHECK-NEXT:   %third = ascv.mask_from_bits %a part 2
// CHECK-NEXT:   %down = ascv.arange decreasing %s : !ascv.reg<f32>
// CHECK-NEXT:   %some = ascv.duplicate_masked %s, %few : !ascv.reg<f32>
// CHECK-NEXT:   %leader = ascv.duplicate_merging %a, %b, %few : !ascv.reg<f32>
// CHECK-NEXT:   %copy = ascv.move %a : !ascv.reg<f32>
// CHECK-NEXT:   %blend = ascv.move_merging %a, %b, %few : !ascv.reg<f32>
// CHECK-NEXT:   %most = ascv.merging max %a, %a, %b, %few : !ascv.reg<f32>
// CHECK-NEXT:   %quotient = ascv.div exact_subnormal %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %relu = ascv.relu %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %gap = ascv.abs_sub %a, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %axpy = ascv.axpy %a, %b, %s, %all : !ascv.reg<f32>
// CHECK-NEXT:   %horner = ascv.mul_dst_add %a, %b, %b, %all : !ascv.reg<f32>
// CHECK-NEXT:   %whole = ascv.truncate floor %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %u = ascv.bitcast %a : !ascv.reg<ui32>
// CHECK-NEXT:   %count = ascv.cast trunc %a, %all sat : !ascv.reg<i32>
// CHECK-NEXT:   %and = ascv.and %u, %u, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %or = ascv.or %u, %u, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %xor = ascv.xor %u, %u, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %not = ascv.not %u, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %up = ascv.shift_left %u, %count, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %less_bits = ascv.shift_right %u, %count, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %ups = ascv.shift_lefts %u, %k, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %downs = ascv.shift_rights %u, %k, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %fp8 = ascv.cast %a, %all sat lane3 : !ascv.reg<f8E4M3FN>
// CHECK-NEXT:   %hif8 = ascv.cast hybrid %a, %all lane2 : !ascv.reg<!ascv.hifloat8>
// CHECK-NEXT:   %fp4 = ascv.bitcast %a : !ascv.reg<!ascv.fp4x2_e2m1>
// CHECK-NEXT:   %scaled = ascv.muls_cast %a, %s, %all odd : !ascv.reg<f16>
// CHECK-NEXT:   %soft = ascv.exp_sub_widen %h, %h, %few odd : !ascv.reg<f32>
// CHECK-NEXT:   %short = ascv.pack high %u : !ascv.reg<ui16>
// CHECK-NEXT:   %long = ascv.unpack %short : !ascv.reg<ui32>
// CHECK-NEXT:   %total = ascv.reduce sum %short, %all : !ascv.reg<ui32>
// CHECK-NEXT:   %tops = ascv.reduce_block max %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %pairs = ascv.reduce_pairs %a, %all : !ascv.reg<f32>
// CHECK-NEXT:   %permuted = ascv.gather_lanes %a, %u : !ascv.reg<f32>
// CHECK-NEXT:   %dense = ascv.squeeze %a, %few : !ascv.reg<f32>
// CHECK-NEXT:   %sparse = ascv.load unpack %x[%n, %n:] every 4 : !ascv.reg<f16>
// CHECK-NEXT:   %slow = ascv.load %x[%n:, %n] repeat 32 : !ascv.reg<f16>
// CHECK-NEXT:   ascv.store first %h, %x[%n, %n:], %all
// CHECK-NEXT:   %scales = ascv.load_align per_block %x + %n : !ascv.reg<f16>
// CHECK-NEXT:   %evens, %odds = ascv.load_deinterleave %x + %n : !ascv.reg<f32>
// CHECK-NEXT:   ascv.store_interleave %a, %b, %x + %n, %all
// CHECK-NEXT:   %gathered = ascv.gather %x + %n index %short, %all : !ascv.reg<f16>
// CHECK-NEXT:   %rows = ascv.gather_blocks %x + %n index %u, %all : !ascv.reg<f16>
// CHECK-NEXT:   ascv.scatter %a, %x + %n index %u, %all
// CHECK-NEXT:   %flags = ascv.load_mask downsample %x + %n
// CHECK-NEXT:   ascv.store_mask pack %flags, %x + %n
// CHECK-NEXT:   %primed = ascv.load_unalign_pre %x + %n
// CHECK-NEXT:   %shifted, %next = ascv.load_unalign %x + %n, %primed : !ascv.reg<f32>
// CHECK-NEXT:   %unset = ascv.undefined : !ascv.reg<f32>
// CHECK-NEXT:   %empty = ascv.empty_stream
// CHECK-NEXT:   %open = ascv.store_unalign %a, %x + %n count %rest, %empty
// CHECK-NEXT:   %longer = ascv.store_mask_unalign b32 %all, %x + %n, %open
// CHECK-NEXT:   ascv.store_unalign_post %x + %n, %longer
// CHECK-NEXT:   %r, %m = ascv.loop %i to %n iter_args(%acc = %a, %mask = %all) {
// CHECK-NEXT:     ascv.loop %j to %i {
// CHECK-NEXT:       asc.barrier store -> load
// CHECK-NEXT:     }
// CHECK-NEXT:     ascv.yield %b, %mask
// CHECK-NEXT:   }
