/** The JVM turns SIGSEGV into exceptions, and uses it to stop its threads. */
public class Faults {
    static native void start();

    static native void finish();

    static int length(String text) {
        return text.length();
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        start();
        int caught = 0;
        for (int step = 0; step < 200_000; step++) {
            try {
                length(step % 50_000 == 49_999 ? null : "text");
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        System.gc();
        finish();
        System.out.println("caught " + caught);
    }
}
