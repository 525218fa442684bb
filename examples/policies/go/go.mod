module policy

go 1.24

require slotwise v0.0.0

// `slotwise plugin build` writes it.
replace slotwise => ./.slotwise/go
