; All reads and writes of simulated memory, block by block.
;
; An access is %count blocks, %stride apart from block %first of a buffer that has %limit blocks.
; For each block, a word of %bits has a bit for each byte that the access takes. A function that
; returns i1 returns whether all was ordinary.
;
; %touched is a word of flags (1: any block, 2: part of a block), and then such bits for each
; block of the buffer.

declare i32 @llvm.vector.reduce.umax.v32i32(<32 x i32>)
declare i32 @llvm.vector.reduce.or.v32i32(<32 x i32>)

define internal void @touch(ptr %touched, i64 %block, i32 %taken) alwaysinline {
  %words = getelementptr i32, ptr %touched, i64 1
  %at = getelementptr i32, ptr %words, i64 %block
  %old = load i32, ptr %at
  %new = or i32 %old, %taken
  store i32 %new, ptr %at
  %whole = icmp eq i32 %taken, -1
  %flag = select i1 %whole, i32 1, i32 3
  %flags = load i32, ptr %touched
  %more = or i32 %flags, %flag
  store i32 %more, ptr %touched
  ret void
}

; Copies the blocks to %lanes, and to %stains a byte of ones for each that is poison. Unless %fence
; is 0, no byte may have been written by an access with that number or a later one.
define internal i1 @load(ptr %bits, i64 %first, i64 %stride, i64 %count, i64 %limit, ptr %data,
    ptr %poison, ptr %writer, ptr %touched, i32 %fence, ptr %lanes, ptr %stains) {
entry:
  %unfenced = icmp ne i32 %fence, 0
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %block = phi i64 [%first, %entry], [%block.next, %next]
  %bits.at = getelementptr i32, ptr %bits, i64 %i
  %taken = load i32, ptr %bits.at
  %skipped = icmp eq i32 %taken, 0
  br i1 %skipped, label %next, label %bounds
bounds:
  %inside = icmp ult i64 %block, %limit
  br i1 %inside, label %order, label %fail
order:
  br i1 %unfenced, label %writers, label %read
writers:
  %writer.at = getelementptr <32 x i32>, ptr %writer, i64 %block
  %numbers = load <32 x i32>, ptr %writer.at, align 4
  %on = bitcast i32 %taken to <32 x i1>
  %rivals = select <32 x i1> %on, <32 x i32> %numbers, <32 x i32> zeroinitializer
  %latest = call i32 @llvm.vector.reduce.umax.v32i32(<32 x i32> %rivals)
  %landed = icmp ult i32 %latest, %fence
  br i1 %landed, label %read, label %fail
read:
  %data.at = getelementptr <32 x i8>, ptr %data, i64 %block
  %bytes = load <32 x i8>, ptr %data.at, align 1
  %poison.at = getelementptr <32 x i32>, ptr %poison, i64 %block
  %origins = load <32 x i32>, ptr %poison.at, align 4
  %bad = icmp ne <32 x i32> %origins, zeroinitializer
  %stain = sext <32 x i1> %bad to <32 x i8>
  call void @touch(ptr %touched, i64 %block, i32 %taken)
  br label %next
next:
  %got = phi <32 x i8> [zeroinitializer, %loop], [%bytes, %read]
  %got.stain = phi <32 x i8> [zeroinitializer, %loop], [%stain, %read]
  %lanes.at = getelementptr <32 x i8>, ptr %lanes, i64 %i
  store <32 x i8> %got, ptr %lanes.at
  %stains.at = getelementptr <32 x i8>, ptr %stains, i64 %i
  store <32 x i8> %got.stain, ptr %stains.at
  %i.next = add i64 %i, 1
  %block.next = add i64 %block, %stride
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %loop, label %done
done:
  ret i1 true
fail:
  ret i1 false
}

; The usual load: whole blocks in a row, within the buffer, with no poison and no %fence. If it is
; one, its blocks count as touched and the caller may read them. If not, @load decides.
define internal i1 @is_clean(ptr %bits, i64 %first, i64 %stride, i64 %count, i64 %limit, ptr %data,
    ptr %poison, ptr %writer, ptr %touched, i32 %fence) alwaysinline {
entry:
  %stop = add i64 %first, %count
  %starts.inside = icmp ult i64 %first, %limit
  %stops.inside = icmp ule i64 %stop, %limit
  %inside = and i1 %starts.inside, %stops.inside
  %words = getelementptr i32, ptr %touched, i64 1
  br i1 %inside, label %loop, label %fail
loop:
  %block = phi i64 [%first, %entry], [%block.next, %loop]
  %seen = phi <32 x i32> [zeroinitializer, %entry], [%seen.next, %loop]
  %poison.at = getelementptr <32 x i32>, ptr %poison, i64 %block
  %origins = load <32 x i32>, ptr %poison.at, align 4
  %seen.next = or <32 x i32> %seen, %origins
  %word = getelementptr i32, ptr %words, i64 %block
  store i32 -1, ptr %word
  %block.next = add i64 %block, 1
  %more = icmp ult i64 %block.next, %stop
  br i1 %more, label %loop, label %judge
judge:
  %flags = load i32, ptr %touched
  %flagged = or i32 %flags, 1
  store i32 %flagged, ptr %touched
  %any = call i32 @llvm.vector.reduce.or.v32i32(<32 x i32> %seen.next)
  %doubt = or i32 %any, %fence
  %clean = icmp eq i32 %doubt, 0
  ret i1 %clean
fail:
  ret i1 false
}

; A block as it was before the call: its data, where its data, poison and writers belong, and the
; poison and writer of all its bytes. If they vary, the writer is -1 and both follow in full.
%saved = type <{ <32 x i8>, ptr, ptr, ptr, i32, i32 }>

define internal <32 x i32> @spread(i32 %value) alwaysinline {
  %one = bitcast i32 %value to <1 x i32>
  %all = shufflevector <1 x i32> %one, <1 x i32> %one, <32 x i32> zeroinitializer
  ret <32 x i32> %all
}

define internal i1 @any(<32 x i1> %flags) alwaysinline {
  %word = bitcast <32 x i1> %flags to i32
  %any = icmp ne i32 %word, 0
  ret i1 %any
}

; Writes %lanes as access %number, with the poison @untraced where %stains has ones. The first
; write to a block since access %base saves it at the end of the log, to which %log points. So the
; log needs an entry for each block at most.
define internal i1 @store(ptr %bits, i64 %first, i64 %stride, i64 %count, i64 %limit, ptr %data,
    ptr %poison, ptr %writer, ptr %touched, i32 %fence, ptr %lanes, ptr %stains, i32 %number,
    i32 %base, ptr %log) {
entry:
  %own = call <32 x i32> @spread(i32 %number)
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %block = phi i64 [%first, %entry], [%block.next, %next]
  %bits.at = getelementptr i32, ptr %bits, i64 %i
  %taken = load i32, ptr %bits.at
  %skipped = icmp eq i32 %taken, 0
  br i1 %skipped, label %next, label %bounds
bounds:
  %inside = icmp ult i64 %block, %limit
  br i1 %inside, label %read, label %fail
read:
  %data.at = getelementptr <32 x i8>, ptr %data, i64 %block
  %bytes = load <32 x i8>, ptr %data.at, align 1
  %poison.at = getelementptr <32 x i32>, ptr %poison, i64 %block
  %origins = load <32 x i32>, ptr %poison.at, align 4
  %writer.at = getelementptr <32 x i32>, ptr %writer, i64 %block
  %numbers = load <32 x i32>, ptr %writer.at, align 4
  %origin = load i32, ptr %poison.at
  %last = load i32, ptr %writer.at
  %origin.all = call <32 x i32> @spread(i32 %origin)
  %last.all = call <32 x i32> @spread(i32 %last)
  %origin.change = xor <32 x i32> %origins, %origin.all
  %last.change = xor <32 x i32> %numbers, %last.all
  %change = or <32 x i32> %origin.change, %last.change
  %differs = icmp ne <32 x i32> %change, zeroinitializer
  %varies = call i1 @any(<32 x i1> %differs)
  br i1 %varies, label %search, label %age
search:
  %highest = call i32 @llvm.vector.reduce.umax.v32i32(<32 x i32> %numbers)
  br label %age
age:
  %newest = phi i32 [%last, %read], [%highest, %search]
  %fresh = icmp ult i32 %newest, %base
  br i1 %fresh, label %save, label %order
save:
  %end = load ptr, ptr %log
  %kept = select i1 %varies, i32 -1, i32 %last
  %s0 = insertvalue %saved poison, <32 x i8> %bytes, 0
  %s1 = insertvalue %saved %s0, ptr %data.at, 1
  %s2 = insertvalue %saved %s1, ptr %poison.at, 2
  %s3 = insertvalue %saved %s2, ptr %writer.at, 3
  %s4 = insertvalue %saved %s3, i32 %origin, 4
  %s5 = insertvalue %saved %s4, i32 %kept, 5
  store %saved %s5, ptr %end, align 1
  %end.short = getelementptr %saved, ptr %end, i64 1
  store ptr %end.short, ptr %log
  br i1 %varies, label %save.all, label %write
save.all:
  store <32 x i32> %origins, ptr %end.short, align 1
  %second = getelementptr <32 x i32>, ptr %end.short, i64 1
  store <32 x i32> %numbers, ptr %second, align 1
  %end.long = getelementptr <32 x i32>, ptr %end.short, i64 2
  store ptr %end.long, ptr %log
  br label %write
order:
  %asked = bitcast i32 %taken to <32 x i1>
  %rivals = select <32 x i1> %asked, <32 x i32> %numbers, <32 x i32> zeroinitializer
  %latest = call i32 @llvm.vector.reduce.umax.v32i32(<32 x i32> %rivals)
  %landed = icmp ult i32 %latest, %fence
  br i1 %landed, label %write, label %fail
write:
  %lanes.at = getelementptr <32 x i8>, ptr %lanes, i64 %i
  %given = load <32 x i8>, ptr %lanes.at
  %stains.at = getelementptr <32 x i8>, ptr %stains, i64 %i
  %stain = load <32 x i8>, ptr %stains.at
  %stained = icmp ne <32 x i8> %stain, zeroinitializer
  %has.stain = call i1 @any(<32 x i1> %stained)
  %partial = icmp ne i32 %taken, -1
  %mixed = or i1 %partial, %has.stain
  call void @touch(ptr %touched, i64 %block, i32 %taken)
  br i1 %mixed, label %merge, label %replace
replace:
  store <32 x i8> %given, ptr %data.at, align 1
  store <32 x i32> zeroinitializer, ptr %poison.at, align 4
  store <32 x i32> %own, ptr %writer.at, align 4
  br label %next
merge:
  %on = bitcast i32 %taken to <32 x i1>
  %bytes.new = select <32 x i1> %on, <32 x i8> %given, <32 x i8> %bytes
  store <32 x i8> %bytes.new, ptr %data.at, align 1
  %stain.wide = sext <32 x i8> %stain to <32 x i32>
  %untraced = load <32 x i32>, ptr @untraced
  %origins.own = and <32 x i32> %stain.wide, %untraced
  %origins.new = select <32 x i1> %on, <32 x i32> %origins.own, <32 x i32> %origins
  store <32 x i32> %origins.new, ptr %poison.at, align 4
  %numbers.new = select <32 x i1> %on, <32 x i32> %own, <32 x i32> %numbers
  store <32 x i32> %numbers.new, ptr %writer.at, align 4
  br label %next
next:
  %i.next = add i64 %i, 1
  %block.next = add i64 %block, %stride
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %loop, label %done
done:
  ret i1 true
fail:
  ret i1 false
}

define internal void @restore(ptr %start, ptr %end) {
entry:
  br label %loop
loop:
  %at = phi ptr [%start, %entry], [%at.next, %put]
  %more = icmp ult ptr %at, %end
  br i1 %more, label %copy, label %done
copy:
  %block = load %saved, ptr %at, align 1
  %bytes = extractvalue %saved %block, 0
  %data.at = extractvalue %saved %block, 1
  %poison.at = extractvalue %saved %block, 2
  %writer.at = extractvalue %saved %block, 3
  %origin = extractvalue %saved %block, 4
  %last = extractvalue %saved %block, 5
  %origin.all = call <32 x i32> @spread(i32 %origin)
  %last.all = call <32 x i32> @spread(i32 %last)
  %at.short = getelementptr %saved, ptr %at, i64 1
  %varies = icmp eq i32 %last, -1
  br i1 %varies, label %long, label %put
long:
  %origins.full = load <32 x i32>, ptr %at.short, align 1
  %second = getelementptr <32 x i32>, ptr %at.short, i64 1
  %numbers.full = load <32 x i32>, ptr %second, align 1
  %at.long = getelementptr <32 x i32>, ptr %at.short, i64 2
  br label %put
put:
  %origins = phi <32 x i32> [%origin.all, %copy], [%origins.full, %long]
  %numbers = phi <32 x i32> [%last.all, %copy], [%numbers.full, %long]
  %at.next = phi ptr [%at.short, %copy], [%at.long, %long]
  store <32 x i32> %origins, ptr %poison.at, align 4
  store <32 x i32> %numbers, ptr %writer.at, align 4
  store <32 x i8> %bytes, ptr %data.at, align 1
  br label %loop
done:
  ret void
}

; %open has two words for each block: when one load op first read it, and the bytes that a store
; could still overtake. Reads before %fence are complete. A load notes its bytes at %time. A store
; takes its bytes away, and must not meet a read from before %time, which it does not wait for.
; It follows @load or @store, which have checked the bounds.
define internal i1 @track(ptr %bits, i64 %first, i64 %stride, i64 %count, ptr %open, i32 %fence,
    i32 %time, i1 %is.store) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %block = phi i64 [%first, %entry], [%block.next, %next]
  %bits.at = getelementptr i32, ptr %bits, i64 %i
  %taken = load i32, ptr %bits.at
  %skipped = icmp eq i32 %taken, 0
  br i1 %skipped, label %next, label %look
look:
  %since.at = getelementptr [2 x i32], ptr %open, i64 %block
  %bytes.at = getelementptr i32, ptr %since.at, i64 1
  %since = load i32, ptr %since.at
  %noted = load i32, ptr %bytes.at
  %complete = icmp ult i32 %since, %fence
  %bytes = select i1 %complete, i32 0, i32 %noted
  br i1 %is.store, label %close, label %note
note:
  %none = icmp eq i32 %bytes, 0
  %earliest = select i1 %none, i32 %time, i32 %since
  store i32 %earliest, ptr %since.at
  %all = or i32 %bytes, %taken
  store i32 %all, ptr %bytes.at
  br label %next
close:
  %shared = and i32 %bytes, %taken
  %left = xor i32 %bytes, %shared
  store i32 %left, ptr %bytes.at
  %apart = icmp eq i32 %shared, 0
  %waits = icmp uge i32 %since, %time
  %ordered = or i1 %apart, %waits
  br i1 %ordered, label %next, label %fail
next:
  %i.next = add i64 %i, 1
  %block.next = add i64 %block, %stride
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %loop, label %done
done:
  ret i1 true
fail:
  ret i1 false
}
